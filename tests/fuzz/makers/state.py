"""Variables, gradients and checks."""

from __future__ import annotations

import re

import tensorflow as tf
from tensorflow.python.framework.ops import _gradient_registry

from ..builder import FLOATS, Builder, Code, Value, call_text, keywords, need
from ..program import FLOW
from .table import definition, makes

# Each is also an op on the ref variables of a v1 session.
OPTIMIZERS = (
    "GradientDescent Momentum Adam AdaMax Adadelta Adagrad AdagradV2 AdagradDA RMSProp "
    "CenteredRMSProp Ftrl FtrlV2 ProximalGradientDescent ProximalAdagrad AddSign PowerSign"
)

# Ranges in which no optimizer's formula is ill-conditioned.
SLOTS = {"var": (-2, 2), "m": (-1, 1), "mom": (-1, 1), "mg": (-0.5, 0.5), "linear": (-1, 1)}
POSITIVE_SLOT = (2, 4)
HYPERPARAMETERS = {"lr_power": (-0.5, -0.25), "l1": (0, 0.125), "l2": (0, 0.25)}
FLAGS = {"use_nesterov", "update_slots", "multiply_linear_by_lr"}


def ancestors(b: Builder, y: Value) -> list[Value]:
    found = {y.name}
    for statement in reversed(b.statements):
        if statement.name in found:
            found.update(statement.reads)
    return [v for v in b.known.values() if v.name in found and v is not y and v.dtype.is_floating]


def has_gradients(text: str) -> bool:
    """That of a loop or a branch asks for those of all its ops, whether or not they are needed."""
    ops = re.findall(r"raw\.(\w+)", text)
    return not re.search(r"_grad\(|tape", text) and set(ops) <= set(_gradient_registry.list())


def differentiate(b: Builder, y: Value, sources: list[Value]) -> list[Value]:
    need(sources and sum("tape" in s.text for s in b.statements) < 2)
    texts = b.scopes[0].expansion.texts
    before = " ".join(texts[name] for name in b.scopes[0].expansion.leading_to([y.name], texts))
    need(not FLOW.search(before) or has_gradients(before))
    return b.emit_all(f"gradient(tape, {y}, {sources}, {b.like(y) if b.flag() else None})")


@makes("gradient", 3)
def gradient(b: Builder, _: str) -> None:
    y = b.pick(FLOATS)
    differentiate(b, y, b.shuffled(ancestors(b, y))[: b.between(1, 2)])


@makes("assign", 2)
def assign(b: Builder, _: str) -> None:
    if not b.variables or b.chance(0.3):
        x = b.pick((*FLOATS, tf.int64))
        b.variables.append(b.variable(x.dtype, x.shape))
    variable = b.choice(b.variables)
    value = b.like(variable)
    if b.chance(0.3):
        value = b.raw("Mul", x=value, y=b.emit(f"{variable}.read_value()"))
    method = b.choice(("assign", "assign_add", "assign_sub"))
    b.effect(f"{variable}.{method}({value}, read_value=False)")
    if b.flag():
        b.emit(f"{variable}.read_value()")


def slot_for(b: Builder, grad: Value, low: float, high: float) -> Value:
    return b.variable(grad.dtype, grad.shape, lambda _, count: b.numbers.uniform(low, high, count))


@makes(" ".join(f"Apply{name} ResourceApply{name}" for name in OPTIMIZERS.split()), 1.4)
@makes("ResourceApplyKerasMomentum ResourceApplyAdamWithAmsgrad", 0.15)
def optimize(b: Builder, op: str) -> None:
    apply_optimizer(b, op.partition("Apply")[2], b.pick(FLOATS))


def apply_optimizer(b: Builder, rule: str, grad: Value, var: Value | None = None) -> None:
    op = definition(f"ResourceApply{rule}")
    arguments: dict[str, object] = {}
    for arg in op.input_arg:
        if var and arg.name == "var":
            arguments[arg.name] = var
        elif arg.type == tf.resource:
            arguments[arg.name] = slot_for(b, grad, *SLOTS.get(arg.name, POSITIVE_SLOT))
        elif arg.name in ("grad", "delta"):
            arguments[arg.name] = grad
        elif arg.name == "global_step":
            arguments[arg.name] = b.scalar(tf.int64, (1, 3))
        else:
            choices = HYPERPARAMETERS.get(arg.name, (0.25, 0.5, 0.6))
            arguments[arg.name] = b.scalar(grad.dtype, choices)
    arguments.update((a.name, b.flag()) for a in op.attr if a.name in FLAGS)
    b.emit(f"update({rule!r}, {keywords(arguments)})", is_effect=True)


@makes("CheckNumerics CheckNumericsV2", 0.4)
def check_numerics(b: Builder, op: str) -> None:
    x = b.pick(FLOATS)
    b.touchy.update(v.name for v in [x, *ancestors(b, x)])
    b.effect(call_text(op, {"tensor": x, "message": "checked"}))


@makes("Assert", 0.3)
def assertion(b: Builder, op: str) -> None:
    x = b.pick((tf.float32, tf.int32))
    b.touchy.update(v.name for v in [x, *ancestors(b, x)])
    condition = Code(f"tf.reduce_all({x} < {b.choice((8, 1000))})")
    b.effect(call_text(op, {"condition": condition, "data": ["too large:", x]}))


@makes("NoOp", 0.05)
def no_op(b: Builder, op: str) -> None:
    b.effect(call_text(op, {}))
