"""One engine on one model file, in a process without TensorFlow. file_race.py calls its methods.

python file_contestant.py DESCRIPTOR FOLDER WORKLOAD ADAPTER
"""

from __future__ import annotations

import importlib
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import timing
from file_workloads import WORKLOADS, Arrays, Run

THREADS = len(os.sched_getaffinity(0))


def onnxruntime(library: Any, path: Path) -> Run:
    options = library.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = library.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed)))


def openvino(library: Any, path: Path) -> Run:
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = library.Core().compile_model(path, "CPU", config)
    request, names = model.create_infer_request(), [output.any_name for output in model.outputs]
    return lambda feed: dict(zip(names, request.infer(feed, share_inputs=True).to_tuple()))


def spotweld(library: Any, path: Path) -> Run:
    run: Run = library.load(path, threads=THREADS).run
    return run


class Contestant:
    def __init__(self, folder: str, name: str, adapter: str) -> None:
        file, self.make_step = WORKLOADS[name]
        self.path, self.load = Path(folder, f"{file}.onnx"), globals()[adapter]
        self.library = importlib.import_module(adapter)

    def version(self) -> str:
        return str(self.library.__version__).split("-")[0]

    def start(self) -> float:
        """The seconds from the file to its first result."""
        times, start = [], time.perf_counter()
        run = self.load(self.library, self.path)

        def timed(feed: Arrays) -> Arrays:
            results: Arrays = run(feed)
            if not times:
                times.append(time.perf_counter() - start)
            return results

        self.step = self.make_step(timed)
        self.outputs = list(map(np.array, self.step()))
        return times[0]

    def results(self) -> list[np.ndarray]:
        return self.outputs

    def turn(self, seconds: float) -> float:
        typical = timing.typical_seconds(self.step, seconds)
        time.sleep(0.1)  # Until its threads stop spinning.
        return typical

    def peak_mb(self) -> float:
        return timing.peak_mb()


if __name__ == "__main__":
    timing.serve(int(sys.argv[1]), Contestant(*sys.argv[2:]))
