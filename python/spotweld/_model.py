"""Running a model with no TensorFlow in the process, over the public C interface."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple, Union

import numpy as np
from numpy.typing import NDArray

from spotweld import _dlpack, _interrupts, _library, _options
from spotweld._library import Error, _bind, _Error

MAX_RANK = 16
UNKNOWN = -1

Size = Union[int, str, None]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("data", c_void_p),
    )


class _Port(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("size_names", c_char_p * MAX_RANK), ("is_optional", c_int))


_TEXTS, _HANDLE, _ERROR = POINTER(c_char_p), POINTER(c_void_p), POINTER(_Error)
_GRAPH, _TENSORS = (c_void_p, c_int64), (c_int, POINTER(_Tensor))
_dtype_name = _bind("sw_dtype_name", c_char_p, c_int)
_release = _bind("sw_tensor_release", None, POINTER(_Tensor))
_load = _bind("sw_graph_load", c_int, c_char_p, _TEXTS, c_void_p, _HANDLE, _ERROR)
_load_bytes = _bind(
    "sw_graph_load_bytes", c_int, c_char_p, c_size_t, _TEXTS, c_void_p, _HANDLE, _ERROR
)
_free_graph = _bind("sw_graph_free", None, c_void_p)
_input_at = _bind("sw_graph_input_at", POINTER(_Port), c_void_p, c_int)
_output_at = _bind("sw_graph_output_at", POINTER(_Port), c_void_p, c_int)
_new_session = _bind("sw_session_new", c_int, _TEXTS, _HANDLE, _ERROR)
_free_session = _bind("sw_session_free", None, c_void_p)
_add = _bind("sw_session_add", c_int, c_void_p, c_void_p, POINTER(c_int64), _ERROR)
_compile = _bind("sw_session_compile", c_int, *_GRAPH, *_TENSORS, _ERROR)
_run = _bind("sw_session_run", c_int, *_GRAPH, *_TENSORS, *_TENSORS, _ERROR)
_cancel = _bind("sw_session_cancel", c_int, *_GRAPH, _ERROR)
_option_name = _bind("sw_internal_option_name", c_char_p, c_int)
_is_finite = _bind("sw_internal_is_finite", c_bool, *_GRAPH)

_DTYPE_NAMES = _library.list_names(_dtype_name)
_CODES = {np.dtype(name): code for code, name in enumerate(_DTYPE_NAMES) if name != "bfloat16"}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


class Port(NamedTuple):
    """An input or an output. A size that may vary is its name or None, and so is a whole shape."""

    dtype: np.dtype[Any]
    shape: tuple[Size, ...] | None


def _call(function: Any, *arguments: Any) -> None:
    error = _Error()
    failed = function(*arguments, error)
    _library.issue_warnings()
    if failed:
        raise Error(str(error))


def _texts(options: Mapping[str, str]) -> Any:
    texts = [os.fsencode(f"{name}={value}") for name, value in options.items()]
    return (c_char_p * (len(texts) + 1))(*texts)


def _dtype(code: int) -> np.dtype[Any]:
    if code not in _DTYPES:
        try:
            import ml_dtypes
        except ImportError:
            raise Error("the model has bfloat16 inputs or outputs: pip install ml_dtypes") from None
        _DTYPES[code] = np.dtype(ml_dtypes.bfloat16)
    return _DTYPES[code]


def _decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _read_ports(port_at: Any, graph: c_void_p) -> list[tuple[str, Port]]:
    ports: list[tuple[str, Port]] = []
    while found := port_at(graph, len(ports)):
        tensor, names = found.contents.tensor, found.contents.size_names
        sizes = zip(tensor.shape[: max(tensor.rank, 0)], names)
        shape = tuple(size if size >= 0 else name and _decode(name) for size, name in sizes)
        port = Port(_dtype(tensor.dtype), shape if tensor.rank >= 0 else None)
        ports.append((_decode(tensor.name), port))
    return ports


def _from_python(value: object, port: Port | None) -> NDArray[Any]:
    """Python's own numbers have no dtype, so they take the port's if that keeps their meaning."""
    array = np.asarray(value)
    if port is None or array.dtype.kind not in "biuf":
        return array
    cast = array.astype(port.dtype)
    is_exact = port.dtype.kind in "biu" and array.size
    return array if is_exact and (array.dtype.kind == "f" or (cast != array).any()) else cast


def _as_array(name: str, value: Any, port: Port | None) -> NDArray[Any]:
    try:
        if isinstance(value, (np.ndarray, np.generic)):
            array = np.asarray(value)
        elif isinstance(value, (list, tuple, int, float)):
            array = _from_python(value, port)
        elif not hasattr(value, "__dlpack__"):
            array = np.asarray(value)
        elif port and port.dtype.name == "bfloat16":
            array = _dlpack.view_bfloat16(value, port.dtype)
        else:
            array = np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"the input '{name}' cannot be read as an array: {error}") from error
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _set_shape(tensor: _Tensor, name: str, shape: tuple[int, ...]) -> None:
    if "\0" in name:
        raise Error(f"the model has no input {name!r}")
    tensor.name = name.encode(errors="surrogateescape")
    tensor.rank = len(shape)
    if len(shape) <= MAX_RANK:  # Or else the library refuses the rank.
        tensor.shape[: len(shape)] = shape


def _code_of(name: str, dtype: np.dtype[Any], port: Port | None) -> int:
    if dtype in _CODES:
        return _CODES[dtype]
    if dtype.name in _DTYPE_NAMES:
        return _DTYPE_NAMES.index(dtype.name)
    if port is None:
        return 0  # The library refuses its name.
    raise Error(f"the input '{name}' must be {port.dtype}, but is {dtype}")


class _Output:
    """Lends a buffer of the engine's to NumPy, and gives it back when the last array is gone."""

    __slots__ = ("__array_interface__", "_tensor")

    def __init__(self, tensor: _Tensor) -> None:
        self._tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": _DTYPES[tensor.dtype].str,
        }

    def __del__(self, release: Any = _release) -> None:
        release(self._tensor)


def _close(session: c_void_p, graph: c_void_p, contents: bytes | None) -> None:
    """The model's bytes are an argument so that they last until now."""
    _free_session(session)
    _free_graph(graph)


class Model:
    """A loaded model; see `load`. Any number of threads may run it at once.

    `inputs` and `outputs` map names to a dtype and a shape.
    """

    inputs: dict[str, Port]
    outputs: dict[str, Port]

    def __init__(self, model: str | os.PathLike[str] | bytes, **options: object) -> None:
        chosen = {name: options.pop(name, None) for name in ("signature", "outputs")}
        if isinstance(names := chosen["outputs"], Iterable) and not isinstance(names, str):
            chosen["outputs"] = ",".join(re.sub(r"[\\, ]", r"\\\g<0>", name) for name in names)
        loading = _texts({name: str(value or "") for name, value in chosen.items()})
        running = _texts(_options.for_engine(options, _library.list_names(_option_name)))
        contents = bytes(model) if isinstance(model, (bytes, bytearray, memoryview)) else None

        self._session, graph, self._id = c_void_p(), c_void_p(), c_int64()
        # Other threads may still be running it when the interpreter exits.
        weakref.finalize(self, _close, self._session, graph, contents).atexit = False
        self._contents = contents  # By then the finalizer has let go of them.
        if contents is not None:
            _call(_load_bytes, contents, len(contents), loading, None, byref(graph))
        elif b"\0" in (path := os.fsencode(model)):
            raise Error(f"{model!r}: the path holds a NUL character")
        else:
            _call(_load, path, loading, None, byref(graph))
        _call(_new_session, running, byref(self._session))
        _call(_add, self._session, graph, byref(self._id))
        self._call: Callable[..., None] = _call
        if not _is_finite(self._session, self._id):
            self._call = functools.partial(_interrupts.call, False, _call)
        self.inputs = dict(_read_ports(_input_at, graph))
        self._results = _read_ports(_output_at, graph)
        self.outputs = dict(self._results)

    def _fill(self, tensor: _Tensor, name: str, value: object) -> NDArray[Any]:
        port = self.inputs.get(name)
        array = _as_array(name, value, port)
        _set_shape(tensor, name, array.shape)
        tensor.dtype = _code_of(name, array.dtype, port)
        tensor.data = array.ctypes.data
        return array

    def run(self, inputs: Mapping[str, object] | None = None) -> dict[str, NDArray[Any]]:
        """Runs the model on NumPy or DLPack arrays, by name. Other threads go on meanwhile."""
        inputs = _by_name(inputs)
        given, results = (_Tensor * len(inputs))(), (_Tensor * len(self._results))()
        arrays = [self._fill(tensor, *item) for tensor, item in zip(given, inputs.items())]
        try:
            self._call(_run, self._session, self._id, len(arrays), given, len(results), results)
        except BaseException:  # Ctrl-C, or a warning that is an error, may follow a good run.
            for tensor in results:
                _release(tensor)
            raise
        return {
            name: np.asarray(_Output(tensor)).view(port.dtype)
            for tensor, (name, port) in zip(results, self._results)
        }

    def compile(self, inputs: Mapping[str, object] | None = None) -> None:
        """Does the work of a first run beforehand.

        An input may be an example or a shape, as a tuple. Most models need neither.
        """
        inputs = _by_name(inputs)
        given, arrays = (_Tensor * len(inputs))(), []
        for tensor, (name, value) in zip(given, inputs.items()):
            if isinstance(value, tuple):
                sizes = (
                    UNKNOWN if size is None or isinstance(size, str) else size for size in value
                )
                _set_shape(tensor, name, tuple(sizes))
                port = self.inputs.get(name)
                tensor.dtype = _code_of(name, port.dtype, port) if port else 0
            else:
                arrays.append(self._fill(tensor, name, value))
        self._call(_compile, self._session, self._id, len(given), given)

    def cancel(self) -> None:
        """The runs that other threads have begun raise Error. Later ones are not affected."""
        _call(_cancel, self._session, self._id)

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be copied or pickled: load it in each process, or fork")


def _by_name(inputs: Mapping[str, object] | None) -> Mapping[str, object]:
    if inputs is None:
        return {}
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise Error("the inputs must be a dict from names to arrays; see model.inputs")
    return inputs


def load(model: str | os.PathLike[str] | bytes, **options: object) -> Model:
    """Loads an ONNX file, a SavedModel's folder or a frozen GraphDef; or a file's bytes.

    `signature` picks one of a SavedModel's, and `outputs` lists the tensors to compute. The other
    options are those of `enable` that concern the engine, such as `threads`.
    """
    return Model(model, **options)
