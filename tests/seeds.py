"""With PARSER_SEEDS set to a folder, tests leave there what they give our parsers."""

import hashlib
import os
from pathlib import Path

FOLDER = os.getenv("PARSER_SEEDS")

# In bytes, for each harness in tests/c/fuzz/.
LONGEST = {
    "wire": 1024,
    "graph": 16384,
    "text": 4096,
    "onnx": 8192,
    "tensorflow": 32768,
    "npy": 512,
}


def keep(harness, seed, folder=FOLDER):
    if folder and len(seed) <= LONGEST[harness]:
        Path(folder, harness).mkdir(parents=True, exist_ok=True)
        Path(folder, harness, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
