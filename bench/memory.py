"""Measures what recompute="auto" saves and costs in a training step of a 12-layer transformer.

Each mode runs in a process of its own, and they take turns. A step's memory is the growth of the
peak resident size over that of the idle process, which already holds the weights, the optimizer's
state and the traced graph. Exits with 1 if a target is missed, or the losses differ.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

from timing import answer, forget_peak, peak_mb

MODES = ("off", "auto")
MOST_MEMORY, MOST_TIME = 0.5, 1.35
LAYERS, WARM_STEPS = 12, 3


def contestant(pipe: Connection, mode: str, batch: int, budget: int | None) -> None:
    import tensorflow as tf
    from workloads import train_transformer

    import spotweld

    work = train_transformer(LAYERS, batch)
    spotweld.enable(recompute=mode, memory_budget=budget, strict=True)
    step = tf.function(work.step, input_signature=work.signature)
    step.get_concrete_function()
    inputs = tuple(map(tf.constant, work.batches[0]))
    forget_peak()
    idle = peak_mb()
    losses = [float(step(*inputs)) for _ in range(WARM_STEPS)]
    pipe.send((peak_mb() - idle, losses[-1], spotweld.stats()["compile_seconds"]))
    while pipe.recv():
        start = time.perf_counter()
        step(*inputs)
        pipe.send(time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--budget", type=int, help="memory_budget for auto, in bytes")
    parser.add_argument("--rounds", type=int, default=9, help="timed steps; 0 for memory alone")
    args = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    pipes, memory, loss = {}, {}, {}
    for mode in MODES:
        pipes[mode], theirs = context.Pipe()
        job = (theirs, mode, args.batch, args.budget if mode == "auto" else None)
        context.Process(target=contestant, args=job, daemon=True).start()
        theirs.close()
        memory[mode], loss[mode], compiling = answer(pipes[mode])
        print(
            f"{mode:<4}  {memory[mode]:.0f} MB, loss {loss[mode]:.6f}, {compiling:.2f} s compiling"
        )

    seconds: dict[str, list[float]] = {mode: [] for mode in MODES}
    for _ in range(args.rounds):
        for mode, pipe in pipes.items():
            pipe.send(True)
            seconds[mode].append(answer(pipe))
    for pipe in pipes.values():
        pipe.send(False)

    share = memory["auto"] / memory["off"]
    print(f"{share:.2f} of the memory; the target is {MOST_MEMORY}")
    met = share <= MOST_MEMORY and math.isclose(loss["auto"], loss["off"], rel_tol=1e-5)
    if args.rounds:
        off, auto = (statistics.median(seconds[mode]) for mode in MODES)
        print(
            f"{auto / off:.2f} of the time ({auto:.3f} s, {off:.3f} s); the target is {MOST_TIME}"
        )
        met = met and auto / off <= MOST_TIME
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
