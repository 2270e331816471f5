"""Tensor lists and optionals. One statement makes a list, changes it and reads it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..builder import FLOATS, INDICES, Builder, Code, Value, call_text, need
from .table import makes

STARTS = "EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatter"
STARTS += " TensorListScatterV2"
CHANGES = "TensorListPushBack TensorListSetItem TensorListResize TensorListScatterIntoExistingList"
READS = "TensorListStack TensorListGetItem TensorListGather TensorListPopBack TensorListLength"
READS += " TensorListElementShape"


@dataclass
class Rows:
    """A list whose elements are like the rows of x."""

    b: Builder
    x: Value
    text: str = ""
    length: int = 0

    @property
    def shape(self) -> Code:
        return Code(f"tf.shape({self.x})[1:]")

    def row(self) -> Value:
        return self.b.shaped(self.x.dtype, self.x.shape[1:])

    def index(self) -> Any:
        return self.b.size(self.b.dim_within(0, self.b.fixed(self.length - 1)))

    def places(self) -> list[int]:
        """One for each row of x."""
        need(self.length >= self.x.shape[0][0])
        return self.b.shuffled(range(self.length))[: self.x.shape[0][0]]

    def start(self, op: str) -> None:
        arguments: dict[str, Any] = {"element_shape": self.shape}
        self.length = self.x.shape[0][0] + self.b.between(0, 2)
        if op == "EmptyTensorList":
            self.length = 0
            arguments |= {"max_num_elements": -1, "element_dtype": self.x.dtype}
        elif op == "TensorListReserve":
            arguments |= {"num_elements": self.length, "element_dtype": self.x.dtype}
        elif op == "TensorListScatterV2":
            arguments |= {"tensor": self.x, "indices": self.places(), "num_elements": self.length}
        else:
            self.length = self.x.shape[0][0]
            arguments |= {"tensor": self.x} | ({"indices": self.places()} if "Sc" in op else {})
        self.text = Code(call_text(op, arguments))

    def change(self, op: str) -> None:
        arguments: dict[str, Any] = {"input_handle": self.text}
        if op == "TensorListPushBack":
            arguments["tensor"] = self.row()
            self.length += 1
        elif op == "TensorListSetItem":
            arguments |= {"index": self.index(), "item": self.row()}
        elif op == "TensorListResize":
            arguments["size"] = self.length = self.b.between(1, self.length + 2)
        else:  # Eager would scatter rows of any shape, and then stack them past its result.
            fitted = Code(f"tf.broadcast_to({self.b.like(self.x)}, tf.shape({self.x}))")
            arguments |= {"tensor": fitted, "indices": self.places()}
        self.text = Code(call_text(op, arguments))

    def read(self, op: str) -> None:
        arguments: dict[str, Any] = {"input_handle": self.text}
        if op == "TensorListElementShape":
            arguments["shape_type"] = self.b.choice(INDICES)
        elif op != "TensorListLength":
            arguments |= {"element_shape": self.shape, "element_dtype": self.x.dtype}
        if op == "TensorListGetItem":
            arguments["index"] = self.index()
        elif op == "TensorListGather":
            arguments["indices"] = [self.index() for _ in range(self.b.between(1, 4))]
        self.b.emit(call_text(op, arguments) + "[1]" * (op == "TensorListPopBack"))


@makes(f"{STARTS} {CHANGES} {READS}", 0.8)
def rows(b: Builder, op: str) -> None:
    def among(ops: str) -> str:
        return op if op in ops.split() else b.choice(ops.split())

    x = b.pick((*FLOATS, *INDICES), least=1)
    if len(set(x.shape[0])) > 1 or not 0 < x.shape[0][0] < 10:
        x = b.shaped(x.dtype, (b.fixed(b.between(1, 4)), *x.shape[1:]))
    items = Rows(b, x)
    items.start(among(STARTS))
    for _ in range(b.between(op in CHANGES.split(), 2)):
        items.change(among(CHANGES))
    items.read(among(READS))


@makes("TensorListSplit TensorListConcatV2", 0.15)
def parts(b: Builder, _: str) -> None:
    x = b.pick((*FLOATS, *INDICES), least=1)
    first = b.dim_within(0, x.shape[0])
    lengths = [first, tuple(n - k for n, k in zip(x.shape[0], first, strict=True))]
    shape = [-1] * x.rank
    split = {"tensor": x, "element_shape": shape, "lengths": b.sizes(lengths, tf.int64)}
    items = Code(call_text("TensorListSplit", split))
    if b.flag():
        items = Code(call_text("TensorListPushBack", {"input_handle": items, "tensor": b.like(x)}))
    given = {"element_shape": shape, "leading_dims": b.sizes([], tf.int64)}
    b.raw("TensorListConcatV2", input_handle=items, element_dtype=x.dtype, **given)


@makes("OptionalNone OptionalFromValue OptionalGetValue OptionalHasValue", 0.1)
def optional(b: Builder, op: str) -> None:
    held = [b.pick() for _ in range(b.between(1, 2))]
    made = (
        call_text(op, {}) if "None" in op else call_text("OptionalFromValue", {"components": held})
    )
    if op in ("OptionalNone", "OptionalHasValue"):
        b.raw("OptionalHasValue", optional=Code(made))
    else:
        types, shapes = [x.dtype for x in held], [[None] * x.rank for x in held]
        b.raw("OptionalGetValue", optional=Code(made), output_types=types, output_shapes=shapes)
