"""Times whole epochs of the example's model.fit, with and without Spotweld, by turns.

Exits with 1 if the speed-up after the first epoch is under the target, or the losses differ.
"""

from __future__ import annotations

import math
import runpy
import statistics
import sys
from pathlib import Path

import spotweld

TARGET, ROUNDS = 1.5, 7


def main() -> int:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_keras.py"))
    x, y = example["make_data"]()
    switches = {"TensorFlow": spotweld.disable, "Spotweld": spotweld.enable}
    models = {name: example["make_model"]() for name in switches}
    epochs: dict[str, list[tuple[float, float]]] = {name: [] for name in switches}
    for _ in range(1 + ROUNDS):
        for name, switch in switches.items():
            switch()
            epochs[name].append(example["fit"](models[name], x, y, epochs=1))

    seconds = {name: statistics.median(s for s, _ in runs[1:]) for name, runs in epochs.items()}
    losses = {name: runs[-1][1] for name, runs in epochs.items()}
    for name in switches:
        print(f"{name:<10}  {seconds[name]:.3f} s an epoch, loss {losses[name]:.5f}")
    speedup = seconds["TensorFlow"] / seconds["Spotweld"]
    print(f"{speedup:.2f} times as fast; the target is {TARGET}")
    agree = math.isclose(losses["TensorFlow"], losses["Spotweld"], rel_tol=1e-3)
    return int(speedup < TARGET or not agree)


if __name__ == "__main__":
    sys.exit(main())
