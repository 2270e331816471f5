"""The harnesses of scripts/fuzz-parsers take some of their seeds all the way, under sanitizers."""

import re
import subprocess
from pathlib import Path

import pytest

import onnx_calls
import parser_seeds

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build-test"


@pytest.mark.skipif(not BUILD.exists(), reason="scripts/test builds the harnesses")
@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/c/fuzz/*.c")))
def test_the_seeds_are_accepted(name, tmp_path):
    parser_seeds.write(name, tmp_path, stride=16)
    files = list((tmp_path / name).iterdir())
    command = [BUILD / f"fuzz_{name}", *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"{file}: accepted" for file in files]


def test_each_onnx_op_has_a_seed():
    used = {model.graph.node[0].op_type for model in onnx_calls.models()}
    flows = r"If|Loop|Scan|Optional.*|Sequence.*|.*(To|From)Sequence"  # From test_onnx_flow.py.
    assert not [op for op in onnx_calls.rows() if op not in used and not re.fullmatch(flows, op)]


@pytest.mark.parametrize("name", ["observe.py", "large_graphs.py"])
def test_what_the_benchmarks_load_imports_no_other_test_file(name):
    folder = Path(__file__).parent
    imported = re.findall(r"^(?:import|from) (\w+)", (folder / name).read_text(), re.M)
    assert imported
    assert not [module for module in imported if (folder / f"{module}.py").exists()]
