"""A maker adds one op to a program, with whatever operands it takes."""

from . import elementwise, indexing, layout, state, sums
from .table import MAKERS, WITHOUT_MAKER

__all__ = ["MAKERS", "WITHOUT_MAKER", "elementwise", "indexing", "layout", "state", "sums"]
