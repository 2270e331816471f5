"""DLPack's bfloat16, which NumPy does not read."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_UINT, _BFLOAT = 1, 4


class _Tensor(ctypes.Structure):
    """The start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


_open = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Bits:
    """An array of bfloat16 that calls itself one of uint16."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack__(self, **_: object) -> Any:
        capsule = self._array.__dlpack__()
        tensor = _open(capsule, b"dltensor").contents
        if tensor.code != _BFLOAT:
            raise TypeError("it must be bfloat16")
        tensor.code = _UINT
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def view_bfloat16(array: Any, bfloat16: np.dtype[Any]) -> NDArray[Any]:
    bits: Any = _Bits(array)
    return np.from_dlpack(bits).view(bfloat16)
