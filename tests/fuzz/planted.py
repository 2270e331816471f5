"""Plants faults in a copy of the source, one at a time, and counts the graphs until the fuzzer
finds each. Exits 1 if it misses more than one in ten."""

from __future__ import annotations

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .faults import FAULTS, Fault

ROOT = Path(__file__).parents[2]
FINDING = re.compile(r"^# seed (\d+): ([\w -]+?) with \{", re.MULTILINE)
MISSED = "not found"


class Copy:
    """The source and the Python package, in a folder of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for part in ("src", "include", "cmake", "python"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("*.so"))
        shutil.copy(ROOT / "CMakeLists.txt", folder)
        self.cmake("-S", ".", "-B", "build", "-G", "Ninja")

    def cmake(self, *arguments: str) -> None:
        subprocess.run(
            ["cmake", *arguments], cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def build(self, fault: Fault | None) -> None:
        if fault:
            right = (self.folder / fault.file).read_text()
            (self.folder / fault.file).write_text(fault.applied(self.folder))
        self.cmake("--build", "build", "--target", "spotweld")
        shutil.copy(self.folder / "build/libspotweld.so", self.folder / "python/spotweld")
        if fault:
            (self.folder / fault.file).write_text(right)

    def first_finding(self, seed: int, count: int) -> tuple[int, str] | None:
        """Its seed and its kind."""
        options = f"--seed={seed}", f"--count={count}", "--first", "--shrink=0"
        done = subprocess.run(
            [sys.executable, "-m", "tests.fuzz", *options],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": str(self.folder / "python")},
            capture_output=True,
            text=True,
        )
        if found := FINDING.search(done.stdout):
            return int(found[1]), found[2]
        if "0 differ" not in done.stdout:
            sys.exit(done.stdout + done.stderr)
        return None

    def hunt(self, fault: Fault, seeds: range) -> tuple[int, str]:
        """How many graphs it took, and how the fault showed."""
        start = seeds.start
        while start < seeds.stop:
            self.build(fault)
            if not (finding := self.first_finding(start, seeds.stop - start)):
                break
            recurs = self.first_finding(finding[0], 1)
            self.build(None)
            if recurs and not self.first_finding(finding[0], 1):
                return finding[0] - seeds.start + 1, finding[1]
            print(f"seed {finding[0]} fails, but not by the planted fault", file=sys.stderr)
            start = finding[0] + 1
        return len(seeds), MISSED


def main() -> int:
    parser = argparse.ArgumentParser("python -m tests.fuzz.planted", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(FAULTS)} (default: all)")
    parser.add_argument("--count", type=int, default=2000, help="the most graphs for each fault")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(FAULTS):
        parser.error(f"there is no fault {min(unknown)!r}")

    names, found = arguments.names or list(FAULTS), 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(Path(folder))
        print("| fault | | first seed | graphs | shows as |\n|---|---|--:|--:|---|")
        for name in names:
            first = random.randrange(10**9)
            graphs, kind = copy.hunt(FAULTS[name], range(first, first + arguments.count))
            found += kind != MISSED
            print(f"| {name} | {FAULTS[name].what} | {first} | {graphs} | {kind} |", flush=True)
    print(f"\nThe fuzzer found {found} of {len(names)}.")
    return int(10 * found < 9 * len(names))


if __name__ == "__main__":
    sys.exit(main())
