"""Compares Spotweld with eager TensorFlow on random programs. Exits 1 if any differs or crashes."""

from __future__ import annotations

import argparse
import faulthandler
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import sys
import time
import traceback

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


class Shared:
    """What a crash of the worker must not lose."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.seed = multiprocessing.RawValue("q", first)
        self.doing = multiprocessing.RawArray("c", 512)  # Empty between two seeds.
        self.saved = multiprocessing.RawArray("c", 1 << 17)  # A pickle of the worker's figures.
        self.must_stop = multiprocessing.RawValue("b")

    def announce(self, what: object) -> None:
        self.doing.value = str(what).encode()[: len(self.doing) - 1]


def work(arguments: argparse.Namespace, shared: Shared, has_crashed: bool) -> None:
    """Runs in a process of its own, from the shared seed on."""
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
        print(generate(shared.first, favoured).script())
        return
    settings_for = all_settings if arguments.all else chosen_settings
    tally, spent = pickle.loads(shared.saved.raw) if any(shared.saved.raw) else (Tally(), 0)
    tally.counts.update({"crashed": has_crashed, "differ": 0})
    seed = shared.seed.value - 1

    def report() -> None:
        seconds = f"{spent + time.process_time():.0f} CPU seconds"
        print(f"# seeds {shared.first} to {seed}: {tally}; {seconds}", flush=True)

    for seed in range(shared.seed.value, shared.first + arguments.count):
        shared.saved.raw = pickle.dumps((tally, spent + time.process_time()))
        shared.seed.value = seed
        shared.announce("TensorFlow alone")
        try:
            for finding in search([seed], tally, favoured, settings_for, shared.announce):
                tally.counts["differ"] += 1
                print(f"# seed {seed}: {finding.fault}".replace("\n", " "), flush=True)
                if tally.counts["differ"] <= arguments.shrink:
                    shared.announce(f"{finding.fault.settings[-1]}, while shrinking")
                    print(finding.shrunk(), flush=True)
        except Exception as error:  # A long campaign should outlive a fault of the fuzzer's own.
            tally.counts["broke the fuzzer"] += 1
            print(f"# the fuzzer broke at seed {seed}: {error!r}", flush=True)
            traceback.print_exc()
        shared.announce("")
        if shared.must_stop.value or (tally.counts["differ"] and arguments.first):
            break
        if (seed + 1 - shared.first) % REPORT_EVERY == 0:
            report()
    print(tally.table())
    report()
    sys.exit(any(tally.counts[kind] for kind in ("differ", "crashed", "broke the fuzzer")))


def main() -> int:
    arguments = parse_arguments()
    shared = Shared(random.randrange(10**9) if arguments.seed is None else arguments.seed)
    processes = multiprocessing.get_context("fork")  # Safe, since TensorFlow is not loaded yet.
    for number in (signal.SIGINT, signal.SIGTERM):  # The campaign then ends with its report.
        signal.signal(number, lambda *_: setattr(shared.must_stop, "value", True))
    for crashes in itertools.count():
        worker = processes.Process(target=work, args=(arguments, shared, crashes > 0))
        worker.start()
        worker.join()
        if not (doing := shared.doing.value.decode()):
            break
        print(
            f"# seed {shared.seed.value}: crash with {doing}: status {worker.exitcode}", flush=True
        )
        if arguments.first and doing != "TensorFlow alone":
            break
        shared.announce("")
        shared.seed.value += 1
    return int(worker.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
