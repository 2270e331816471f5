"""Compares Spotweld with eager TensorFlow on random programs. Exits 1 if any differs or crashes."""

from __future__ import annotations

import argparse
import faulthandler
import multiprocessing
import os
import random
import sys
from typing import Any


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--favour", default="", help="makers to use most, such as Sum,ConcatV2")
    parser.add_argument("--all", action="store_true", help="every level on every instruction set")
    parser.add_argument(
        "--shrink", type=int, default=5, help="how many findings to shrink and print"
    )
    parser.add_argument("--show", action="store_true", help="only print the first seed's program")
    return parser.parse_args()


def work(arguments: argparse.Namespace, seeds: range, progress: Any) -> None:
    """Runs in a process of its own, and keeps in `progress` what a crash would interrupt."""
    faulthandler.enable()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    from .campaign import Tally, search
    from .check import settings
    from .generate import generate

    def announce(seed: int, options: object) -> None:
        progress.value = f"seed {seed}, with {options or 'TensorFlow alone'}".encode()

    tf.get_logger().setLevel("ERROR")
    favoured = tuple(name for name in arguments.favour.split(",") if name)
    if arguments.show:
        print(generate(seeds[0], favoured).script({"min_nodes": 1, "strict": True}))
        return
    tally, found = Tally(), 0
    for finding in search(seeds, tally, favoured, settings() if arguments.all else (), announce):
        found += 1
        announce(finding.seed, f"{finding.fault.options}, while shrinking")
        brief = f"# seed {finding.seed}: {finding.fault}".replace("\n", " ")
        print(finding.shrunk() if found <= arguments.shrink else brief, flush=True)
    print(f"# seeds {seeds[0]} to {seeds[-1]}: {tally}; {found} differ")
    progress.value = b""
    sys.exit(found > 0)


def main() -> int:
    arguments = parse_arguments()
    first = random.randrange(10**9) if arguments.seed is None else arguments.seed
    processes = multiprocessing.get_context("fork")  # Safe, since TensorFlow is not loaded yet.
    progress = processes.Array("c", 512)
    seeds = range(first, first + max(arguments.count, 1))
    worker = processes.Process(target=work, args=(arguments, seeds, progress))
    worker.start()
    worker.join()
    if progress.value:
        print(f"# crashed with status {worker.exitcode} at {progress.value.decode()}")
    return int(worker.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
