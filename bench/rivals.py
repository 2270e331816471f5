"""The engines of the race, and the environments that some of them need."""

from __future__ import annotations

import importlib.metadata
import subprocess
import sys
import venv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

SUBJECT, REFERENCE = "spotweld", "tf"


@dataclass(frozen=True)
class Engine:
    title: str
    adapter: str  # The function of adapters.py that makes its step.
    variables: dict[str, str] = field(default_factory=dict)  # Of its environment.
    # With none it runs on the TensorFlow that Spotweld does.
    requirements: tuple[str, ...] = ()
    in_training: dict[str, str] = field(default_factory=dict)  # More variables, for train_.


ENGINES = {
    "tf": Engine("TensorFlow", "stock", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
    "onednn": Engine("oneDNN", "stock", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
    "xla": Engine("XLA", "xla"),
    "zentf": Engine(
        "zentf",
        "zentf",
        {  # As AMD's user guide advises for latency in float32.
            "TF_ENABLE_ZENDNN_OPTS": "1",
            "TF_ENABLE_ONEDNN_OPTS": "0",
            "TF_NUM_INTEROP_THREADS": "1",
            "KMP_BLOCKTIME": "1",
            "USE_ZENDNN_MATMUL_DIRECT": "1",
            "ZENDNNL_MATMUL_ALGO": "1",
        },
        ("zentf==2.21.0.0", "tensorflow-cpu==2.21.0"),
        {"ZENDNNL_MATMUL_WEIGHT_CACHE": "0"},  # It takes every weight for a constant.
    ),
    SUBJECT: Engine("Spotweld", "spotweld"),
}

# For model files. Their adapters are in file_contestant.py.
FILE_REFERENCE = "onnxruntime"
FILE_ENGINES = {
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", requirements=("onnxruntime",)),
    "openvino": Engine("OpenVINO", "openvino", {"CI": "true"}, ("openvino",)),  # No telemetry.
    SUBJECT: ENGINES[SUBJECT],
}
EXPORTER = ("torch", "transformers", "onnx", "onnxscript")


def environment(name: str, wanted: Sequence[str], folder: Path) -> Path:
    """A Python that has those packages. It is made in the folder when it is due."""
    if not wanted:
        return Path(sys.executable)

    home = folder / name
    python, receipt = home / "bin" / "python", home / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != list(wanted):
        print(f"installing {' '.join(wanted)} into {home}", flush=True)
        venv.create(home, symlinks=True, with_pip=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted]).returncode:
            sys.exit(f"{name} cannot be installed here")
        receipt.write_text("\n".join(wanted))
    return python


def interpreter(name: str, folder: Path) -> Path:
    """The Python that runs one of ENGINES. The same Keras makes the same graphs and weights."""
    own = ENGINES[name].requirements
    return environment(
        name, own and (*own, f"keras=={importlib.metadata.version('keras')}"), folder
    )
