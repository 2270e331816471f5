"""Work for the engine alone, on the ONNX files that tools/export_onnx.py writes.

A maker gets the function that runs its model, and gives a step, which returns some results.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], Arrays]
Step = Callable[[], list[np.ndarray]]


def repeated(run: Run, feed: Arrays) -> Step:
    return lambda: list(run(feed).values())


def sentence(run: Run, tokens: int) -> Step:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    rest = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return repeated(run, {"input_ids": ids, **rest})


def image(run: Run) -> Step:
    pixels = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return repeated(run, {"pixel_values": pixels})


def decoding(run: Run, prompt: int = 32, tokens: int = 16) -> Step:
    """So many tokens, one by one. They are fixed, so that every engine gets the same."""
    text = np.random.default_rng(0).integers(0, 50000, (1, prompt + tokens))
    parts = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]

    def advance(cache: Arrays, start: int, end: int) -> tuple[np.ndarray, Arrays]:
        feed = {
            "input_ids": text[:, start:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
        }
        results = run(feed | {f"past_key_values.{part}": x for part, x in cache.items()})
        return results["logits"], {part: results[f"present.{part}"] for part in parts}

    _, first = advance(dict.fromkeys(parts, np.zeros((1, 12, 0, 64), np.float32)), 0, prompt)

    def step() -> list[np.ndarray]:
        cache, scores = first, []
        for place in range(prompt, prompt + tokens):
            logits, cache = advance(cache, place, place + 1)
            scores.append(logits)
        return scores

    return step


WORKLOADS: dict[str, tuple[str, Callable[[Run], Step]]] = {
    "minilm_16": ("minilm", partial(sentence, tokens=16)),
    "minilm_128": ("minilm", partial(sentence, tokens=128)),
    "resnet50": ("resnet50", image),
    "mobilenetv2": ("mobilenetv2", image),
    "distilgpt2": ("distilgpt2", decoding),
}
