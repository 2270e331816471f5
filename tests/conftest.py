"""Fixtures that all the Python tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
if len(os.sched_getaffinity(0)) == 1:  # A test that pauses inside a call would block all others.
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "2")


@pytest.fixture
def sw():
    """Spotweld, switched on for even the smallest graph. Falling back is an error."""
    import spotweld

    spotweld.enable(min_nodes=1, strict=True)
    yield spotweld
    spotweld.disable()


@pytest.fixture
def python(tmp_path):
    """Runs source as a script in a new interpreter, and returns the finished process."""

    def run(source, *, flags=(), arguments=(), status=0, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        paths = [str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])]
        done = subprocess.run(
            [sys.executable, *flags, script, *arguments],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), **environment},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == status, done.stderr[-2000:]
        return done

    return run
