"""Runs an unchanged script with Spotweld on: python -m spotweld SCRIPT [ARG...]"""

from __future__ import annotations

import argparse
import importlib.abc
import importlib.machinery
import os
import runpy
import sys
from collections.abc import Sequence
from types import ModuleType

import spotweld
from spotweld import _options


class _EnableOnImport(importlib.abc.MetaPathFinder):
    """Waits for the script's own import, so that what it puts in os.environ first still counts."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != "tensorflow":
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_enable(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                if "spotweld._tensorflow" not in sys.modules:  # Or the script is enabling it.
                    spotweld.enable()

        spec.loader.exec_module = execute_and_enable  # type: ignore[method-assign]
        return spec


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m spotweld",
        description="Runs an unchanged script with Spotweld on.",
        epilog="Options come from environment variables, such as SPOTWELD_THREADS=4.",
    )
    parser.add_argument("--version", action="version", version=spotweld.__version__)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    script = parser.parse_args().script
    if not os.path.exists(script):
        parser.error(f"no such file: {script}")
    try:
        _options.resolve({})
    except ValueError as error:
        parser.error(str(error))

    sys.argv = sys.argv[sys.argv.index(script, 1) :]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    if "tensorflow" in sys.modules:
        spotweld.enable()
    else:
        sys.meta_path.insert(0, _EnableOnImport())
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
