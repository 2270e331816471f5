"""Reductions and contractions."""

from __future__ import annotations

from ..builder import FLOATS, INDICES, Builder, Value, need
from .table import dtypes_of, makes


def some_axes(b: Builder, x: Value) -> list[int]:
    if x.rank and b.chance(0.55):
        return [x.rank - 1 if b.flag() else b.axis(x)]
    return b.subset(range(x.rank), b.choice((0.5, 0.5, 1)))


def reduce(b: Builder, op: str, x: Value, axes: list[int], keep: bool) -> Value:
    spelled = [b.fixed(b.spelled(axis, x.rank)) for axis in b.shuffled(axes)]
    return b.raw(op, input=x, axis=b.sizes(spelled), keep_dims=keep)


@makes("Sum", 6)
@makes("Mean Max Min", 4)
@makes("Prod All Any EuclideanNorm", 1.2)
def reduction(b: Builder, op: str) -> None:
    x = b.pick(FLOATS if op == "EuclideanNorm" else dtypes_of(op), least=b.chance(0.95))
    reduce(b, op, x, some_axes(b, x), b.flag())


@makes("normalize", 6)
def normalize(b: Builder, _: str) -> None:
    """Reductions that are broadcast back, as in softmax and the norms."""
    x = b.pick(dtypes_of("Maximum"), least=1)
    axes = some_axes(b, x)
    for _ in range(b.between(1, 2)):
        inner = b.raw("Mul", x=x, y=b.like(x)) if b.chance(0.3) else x
        total = reduce(b, b.choice(("Sum", "Sum", "Mean", "Max", "Min")), inner, axes, True)
        if b.chance(0.3):
            total = b.raw("AddV2", x=total, y=b.like(total))
        x = b.raw(b.choice(("Sub", "Sub", "Mul", "AddV2", "Maximum")), x=x, y=total)
        axes = some_axes(b, x) if b.chance(0.2) else axes


@makes("Cumsum", 0.8)
@makes("Cumprod", 0.2)
def cumulate(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=1)
    b.raw(op, x=x, axis=b.spelled(b.axis(x), x.rank), exclusive=b.flag(), reverse=b.flag())


@makes("L2Loss", 0.2)
def l2_loss(b: Builder, op: str) -> None:
    b.raw(op, t=b.pick(FLOATS))


@makes("BiasAddGrad", 0.6)
def bias_add_grad(b: Builder, op: str) -> None:
    x = b.pick(FLOATS, least=2)
    b.raw(op, out_backprop=x, data_format="NCHW" if x.rank > 2 and b.chance(0.3) else "NHWC")


@makes("Softmax LogSoftmax", 1.5)
def softmax(b: Builder, op: str) -> None:
    b.raw(op, logits=b.pick(FLOATS, least=1))


@makes("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", 0.7)
def cross_entropy(b: Builder, op: str) -> None:
    x = b.pick(FLOATS, least=2, most=2)
    labels = b.indices(x.shape[:1], x.shape[1]) if op.startswith("Sparse") else b.like(x)
    b.raw(op, features=x, labels=labels)


@makes("MatMul", 5)
@makes("BatchMatMulV2", 3)
@makes("BatchMatMul BatchMatMulV3", 0.3)
def matmul(b: Builder, op: str) -> None:
    dtypes = FLOATS if b.chance(0.93) else INDICES
    x = b.pick(dtypes, least=2, most=2 if op == "MatMul" else 5)
    is_left, flips_x, flips_y = b.chance(0.7), b.chance(0.3), b.chance(0.3)
    x_depth, y_depth = -1 - (is_left == flips_x), -1 - (is_left != flips_y)
    depth, batch = x.shape[x_depth], x.shape[:-2]

    def accepts(shape: tuple) -> bool:
        if len(shape) < 2 or shape[y_depth] != depth:
            return False
        is_broadcast = op in ("BatchMatMulV2", "BatchMatMulV3")
        return b.broadcast(batch, shape[:-2]) is not None if is_broadcast else shape[:-2] == batch

    y = b.matching(x.dtype, accepts)
    if not y:
        matrix = (b.dim(), depth) if y_depth == -1 else (depth, b.dim())
        y = b.fresh(x.dtype, (batch if op == "BatchMatMul" else b.narrowed(batch)) + matrix)
    need(b.fits((*batch, x.shape[-3 - x_depth], y.shape[-3 - y_depth])))
    (x, flips_x), (y, flips_y) = [(x, flips_x), (y, flips_y)][:: 1 if is_left else -1]
    if op == "MatMul":
        b.raw(op, a=x, b=y, transpose_a=flips_x, transpose_b=flips_y)
    else:
        result = {"Tout": x.dtype} if op == "BatchMatMulV3" else {}
        b.raw(op, x=x, y=y, adj_x=flips_x, adj_y=flips_y, **result)


@makes("Einsum", 1.5)
def einsum(b: Builder, op: str) -> None:
    x = b.pick(FLOATS, least=1, most=4)
    dims = dict(zip("abde", x.shape, strict=False))
    terms, inputs = [list(dims)], [x]
    if x.rank > 1 and x.shape[0] == x.shape[1] and b.chance(0.2):
        terms[0][1] = "a"
    if b.chance(0.85):
        own = {letter: b.dim() for letter in b.subset("pq")}
        terms.append(b.shuffled(b.subset(sorted(set(terms[0])), 0.7) + list(own)))
        dims.update(own)
        inputs.append(b.shaped(x.dtype, [dims[letter] for letter in terms[1]]))
    letters = sorted({letter for term in terms for letter in term})
    result = b.shuffled(
        [c for c in letters if b.chance(0.4 if c in terms[0] and c in terms[-1] else 0.9)]
    )
    need(b.fits([dims[letter] for letter in result]))
    equation = ",".join(map("".join, terms)) + "->" + "".join(result)
    if terms[0][0] not in terms[0][1:] and terms[0][0] in result and b.chance(0.2):
        equation = equation.replace(terms[0][0], "...")
    b.raw(op, inputs=inputs, equation=equation)
