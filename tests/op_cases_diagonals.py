"""Calls of the ops on diagonals."""

from op_calls import Call, cases, corners, i32

ALIGNMENTS = ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]


def on_band(d, rows, columns, lower, upper, **align):
    """A call of whichever op d is for."""
    length = max(min(rows + min(upper, 0), columns - max(lower, 0)), 0)
    packed = d.mixed(2, upper - lower + 1, length) if lower < upper else d.mixed(2, length)
    if "Part" in d.op:
        return Call(d.mixed(2, rows, columns), [lower, upper], d.of(3), **align)
    k = i32([lower, upper])  # With a constant band, TensorFlow cannot trace unknown shapes.
    if "Set" in d.op:
        return Call(d.mixed(2, rows, columns), packed, k, **align)
    return Call(packed, k, -1, -1, d.of(3), **align)


@cases("MatrixDiag Diag")
def from_diagonal(d):
    yield Call(d.mixed(3, d.n))


@cases("MatrixDiagPart")
def main_diagonal(d):
    yield Call(d.mixed(2, d.n, 6))


@cases("MatrixSetDiag")
def set_main_diagonal(d):
    yield Call(d.mixed(2, d.n, 19), d.mixed(2, d.n))


@cases("DiagPart")
def diagonal_of_halves(d):
    yield Call(d.mixed(3, d.n, 3, d.n))


@cases("MatrixDiagV2 MatrixDiagPartV2 MatrixDiagPartV3")
def band(d):
    yield on_band(d, d.n + 3, 9, -2, 3)


@cases("MatrixDiagV3 MatrixSetDiagV2 MatrixSetDiagV3")
def one_diagonal(d):
    yield on_band(d, d.n + 2, 19, -1, -1)


@corners("MatrixSetDiagV2")
def set_band(d):
    """TensorFlow traces this only if it knows the whole shape, or not even the rank."""
    yield on_band(d, d.n + 3, 9, -2, 3)


@corners("MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3")
def band_corners(d):
    for align in ALIGNMENTS:
        yield on_band(d, d.n + 4, 9, -3, 4, align=align)
    yield on_band(d, d.n, 4, 0, 0)
    yield on_band(d, 3, d.n + 4, 2, 3, align="RIGHT_RIGHT")
    yield on_band(d, 4, 4, 1, 0).fails("1")


@corners("MatrixDiagV3")
def matrix_sizes(d):
    yield Call(d.plain(d.n), 1, d.n + 2, -1, d.of(0))
    yield Call(d.plain(3), 0, 4, 5, d.of(0)).fails("4 by 5")
    yield Call(d.plain(3), 0, 2, -1, d.of(0)).fails("2 by 3")
    yield Call(d.plain(2, 3), [0, 2], -1, -1, d.of(0)).fails("[2,3]")


@corners("MatrixDiagPartV3")
def part_errors(d):
    yield Call(d.plain(2, 3), 3, d.of(0)).fails("diagonal 3")
    yield Call(d.plain(2, 3), [0, 1, 1], d.of(0)).fails("[3]")
    yield Call(d.plain(3), 0, d.of(0)).fails("[3]")


@corners("MatrixSetDiagV3")
def set_errors(d):
    yield Call(d.plain(2, 3), d.plain(3), 0).fails("[2], not [3]")


@corners("DiagPart")
def unequal_halves(d):
    yield Call(d.plain(2, 3)).fails("[2,3]")
    yield Call(d.plain(2, 2, 2)).fails("[2,2,2]")
