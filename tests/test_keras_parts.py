"""Keras's built-in parts give eager's results, and leave TensorFlow only what docs/ops.md lists."""

import re

import pytest

import keras_parts

# What takes long to trace, has tests of its own, or is much like its twin in two dimensions.
LEFT_OUT = re.compile(
    r"RNN|LSTM|GRU|Bidirectional|groups=2|Conv2D\(data_format|Adaptive|RandAugment|AugMix"
    r"|1D|(?<!UpSampling)3D|Activation\(activation=(?!sparsemax)"
)

STAYS = {
    "layers.CutMix": {"StatelessRandomGammaV3"},
    "layers.MixUp": {"StatelessRandomGammaV3"},
    "layers.RandomPerspective": {"MatrixSolve"},
    "optimizers.LossScaleOptimizer": {"Merge", "Switch"},
}
WRITES_OF_ROWS = {"ResourceScatterAdd", "ResourceScatterSub"}


@pytest.mark.parametrize("name", [name for name in keras_parts.PARTS if not LEFT_OUT.search(name)])
def test_a_part_agrees_and_runs_in_the_engine(name, sw):
    faults, left = keras_parts.compare(name)
    assert not faults
    assert left - WRITES_OF_ROWS <= STAYS.get(name, set())
