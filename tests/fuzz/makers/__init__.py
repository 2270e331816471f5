"""A maker adds one op to a program, with whatever operands it takes."""

from . import (
    cells,
    convolutions,
    diagonals,
    draws,
    elementwise,
    flow,
    idioms,
    images,
    indexing,
    layout,
    lists,
    mixtures,
    models,
    private,
    sparse,
    state,
    sums,
)
from .table import MAKERS

__all__ = [
    "MAKERS",
    "cells",
    "convolutions",
    "diagonals",
    "draws",
    "elementwise",
    "flow",
    "idioms",
    "images",
    "indexing",
    "layout",
    "lists",
    "mixtures",
    "models",
    "private",
    "sparse",
    "state",
    "sums",
]
