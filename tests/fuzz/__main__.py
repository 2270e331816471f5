"""Compares Spotweld with eager TensorFlow on random programs. Exits 1 if any differs or crashes."""

from __future__ import annotations

import argparse
import faulthandler
import multiprocessing
import os
import random
import signal
import sys
import time
import traceback
from typing import Any

REPORT_EVERY = 250


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--favour", default="", help="makers to use most, such as Sum,ConcatV2")
    parser.add_argument("--all", action="store_true", help="every level on every instruction set")
    parser.add_argument(
        "--shrink", type=int, default=5, help="how many findings to shrink and print"
    )
    parser.add_argument("--first", action="store_true", help="stop at the first finding")
    parser.add_argument("--show", action="store_true", help="only print the first seed's program")
    return parser.parse_args()


def work(arguments: argparse.Namespace, first: int, progress: Any, must_stop: Any) -> None:
    """Runs in a process of its own, and keeps in `progress` what a crash would interrupt."""
    faulthandler.enable()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import tensorflow as tf

    from .campaign import Tally, search
    from .generate import generate
    from .settings import all_settings, chosen_settings
    from .speed import tune

    tune()
    tf.get_logger().setLevel("ERROR")
    favoured = tuple(name for name in arguments.favour.split(",") if name)
    if arguments.show:
        print(generate(first, favoured).script())
        return
    tally, found, seed = Tally(), 0, first

    def announce(what: object) -> None:
        progress.value = f"seed {seed}, with {what}".encode()[: len(progress) - 1]

    def report() -> None:
        seconds = f"{time.process_time():.0f} CPU seconds"
        print(f"# seeds {first} to {seed}: {tally}; {seconds}; {found} differ", flush=True)

    settings_for = all_settings if arguments.all else chosen_settings
    for seed in range(first, first + arguments.count):
        announce("TensorFlow alone")
        try:
            for finding in search([seed], tally, favoured, settings_for, announce):
                found += 1
                print(f"# seed {seed}: {finding.fault}".replace("\n", " "), flush=True)
                if found <= arguments.shrink:
                    announce(f"{finding.fault.settings[-1]}, while shrinking")
                    print(finding.shrunk(), flush=True)
        except Exception as error:  # A long campaign should outlive a fault of the fuzzer's own.
            tally.counts["broke the fuzzer"] += 1
            print(f"# the fuzzer broke at seed {seed}: {error!r}", flush=True)
            traceback.print_exc()
        if must_stop.value or (found and arguments.first):
            break
        if (seed + 1 - first) % REPORT_EVERY == 0:
            report()
    print(tally.table())
    report()
    progress.value = b""
    sys.exit(found + tally.counts["broke the fuzzer"] > 0)


def main() -> int:
    arguments = parse_arguments()
    first = random.randrange(10**9) if arguments.seed is None else arguments.seed
    processes = multiprocessing.get_context("fork")  # Safe, since TensorFlow is not loaded yet.
    progress, must_stop = processes.Array("c", 512), processes.RawValue("b")
    for number in (signal.SIGINT, signal.SIGTERM):  # The campaign then ends with its report.
        signal.signal(number, lambda *_: setattr(must_stop, "value", True))
    worker = processes.Process(target=work, args=(arguments, first, progress, must_stop))
    worker.start()
    worker.join()
    if progress.value:
        print(f"# crashed with status {worker.exitcode} at {progress.value.decode()}")
    return int(worker.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
