"""Compares real models with ONNX Runtime: python tests/onnx_models.py FOLDER [NAME...]

FOLDER is what tools/export_onnx.py wrote. It needs onnxruntime. Each model must also compile once
for all its shapes.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import spotweld

TOLERANCE = 1e-4  # Of the largest difference, over the largest magnitude of that output.
random = np.random.default_rng(0)


def sentences(run):
    for batch, length in [(1, 16), (1, 128), (3, 7), (2, 512), (1, 1)]:
        ids = random.integers(1000, 30000, (batch, length))
        mask = np.arange(length) < np.linspace(length, 1 + length // 2, batch)[:, None]
        types = np.zeros_like(ids)
        run({"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types})


def images(run):
    for batch in (1, 3):
        run({"pixel_values": random.standard_normal((batch, 3, 224, 224), np.float32)})


def decoding(run):
    """A prompt, and then the likeliest token 12 times, for batches of two sizes."""
    parts = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    for batch, length in [(1, 9), (2, 4)]:
        ids, seen = random.integers(0, 50000, (batch, length)), 0
        cache = {part: np.zeros((batch, 12, 0, 64), np.float32) for part in parts}
        for _ in range(13):
            total = seen + ids.shape[1]
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones((batch, total), np.int64),
                "position_ids": np.tile(np.arange(seen, total), (batch, 1)),
            }
            results = run(feed | {f"past_key_values.{part}": x for part, x in cache.items()})
            cache = {part: results[f"present.{part}"] for part in parts}
            ids, seen = results["logits"][:, -1:].argmax(-1), total


# With the variants that each may compile: an empty cache has one of its own.
MODELS = {
    "minilm": (sentences, 1),
    "resnet50": (images, 1),
    "mobilenetv2": (images, 1),
    "distilgpt2": (decoding, 2),
}


def check(path, drive, most_variants):
    theirs = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    ours = spotweld.load(path)
    before, errors = spotweld.stats()["compilations"], []

    def run(feed):
        results = ours.run(feed)
        for (name, got), want in zip(results.items(), theirs.run(list(results), feed)):
            assert got.shape == want.shape, f"{name} has shape {got.shape}, not {want.shape}"
            errors.append(np.abs(got - want).max() / np.abs(want).max())
        return results

    drive(run)
    variants = spotweld.stats()["compilations"] - before
    print(f"{path.stem}: differs by {np.max(errors):.1e}, in {variants} compilations", flush=True)
    return np.max(errors) < TOLERANCE and variants <= most_variants


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}\nThe names are {', '.join(MODELS)}.")
    names = sys.argv[2:] or MODELS
    passed = [check(Path(sys.argv[1], f"{name}.onnx"), *MODELS[name]) for name in names]
    sys.exit(not all(passed))
