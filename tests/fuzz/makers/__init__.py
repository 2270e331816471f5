"""A maker adds one op to a program, with whatever operands it takes."""

from . import (
    cells,
    convolutions,
    diagonals,
    draws,
    elementwise,
    flow,
    images,
    indexing,
    layout,
    mixtures,
    sparse,
    state,
    sums,
)
from .table import MAKERS, WITHOUT_MAKER

__all__ = [
    "MAKERS",
    "WITHOUT_MAKER",
    "cells",
    "convolutions",
    "diagonals",
    "draws",
    "elementwise",
    "flow",
    "images",
    "indexing",
    "layout",
    "mixtures",
    "sparse",
    "state",
    "sums",
]
