"""Fetches or exports real models as ONNX files: python tools/export_onnx.py FOLDER [NAME...]

It needs torch, transformers, onnx and onnxscript, and the Hugging Face hub.
"""

import shutil
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.export import Dim


def minilm(path: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def export(model: torch.nn.Module, path: Path, example: tuple, shapes: tuple, **names) -> None:
    torch.onnx.export(
        model.eval(), example, path, dynamic_shapes=shapes, external_data=False, **names
    )


class Classifier(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values).logits


def export_classifier(model: torch.nn.Module, path: Path) -> None:
    example, shapes = (torch.randn(2, 3, 224, 224),), ({0: Dim("batch")},)
    names = {"input_names": ["pixel_values"], "output_names": ["logits"]}
    export(Classifier(model), path, example, shapes, **names)


def resnet50(path: Path) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    export_classifier(model, path)


def mobilenetv2(path: Path) -> None:
    """Its weights are random, and its batch norms are fitted to noise: it is for timing."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    export_classifier(model, path)


class Decoder(torch.nn.Module):
    """One step of a language model, with its cache as a flat list of keys and values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(
            input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
        )
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def distilgpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    config = model.config
    parts = [f"{i}.{part}" for i in range(config.n_layer) for part in ("key", "value")]
    past = [torch.randn(2, config.n_head, 5, config.n_embd // config.n_head) for _ in parts]
    ids = torch.randint(config.vocab_size, (2, 3))
    example = (ids, torch.ones(2, 8, dtype=torch.int64), torch.arange(5, 8).repeat(2, 1), past)
    new = {0: "batch", 1: "sequence"}
    shapes = (new, {0: "batch", 1: "total"}, new, [{0: "batch", 2: "past"} for _ in parts])
    inputs = ["input_ids", "attention_mask", "position_ids"]
    export(
        Decoder(model),
        path,
        example,
        shapes,
        input_names=inputs + [f"past_key_values.{part}" for part in parts],
        output_names=["logits"] + [f"present.{part}" for part in parts],
    )


MODELS = {make.__name__: make for make in (minilm, resnet50, mobilenetv2, distilgpt2)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}\nThe names are {', '.join(MODELS)}.")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        MODELS[name](folder / f"{name}.onnx")
