"""Takes from TensorFlow and Python the work that small graphs, each run once, do not repay."""

import ctypes
import gc

import tensorflow as tf

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune() -> None:
    """For a process that only fuzzes, before its first op."""
    # Handing an op to a thread, which then spins, takes longer than the op.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.debugging.disable_traceback_filtering()
    for threshold in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):  # Or each array faults its pages in.
        ctypes.CDLL(None).mallopt(threshold, 32 << 20)
    gc.freeze()  # Or each full collection walks all of TensorFlow's modules.
    gc.set_threshold(100_000, 2, 2)
