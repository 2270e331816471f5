"""ScopedGraphManager. src/plugin/lifetime.h has its other half."""

from __future__ import annotations

import contextlib
import itertools
import threading
import warnings
from collections.abc import Iterator
from types import TracebackType

from spotweld import _library

_lock = threading.Lock()
_numbers = itertools.count(1)
_running: dict[int, int] = {}  # The number of each thread's run.
current: ScopedGraphManager | None = None


def _publish() -> None:
    _library.set_sole_run(min(_running.values()) if len(_running) == 1 else 0)


@contextlib.contextmanager
def one_run() -> Iterator[None]:
    """Goes around each call of a function, and each step of a session, while a scope is open."""
    thread = threading.get_ident()
    if thread in _running:
        yield
        return
    try:
        with _lock:
            _running[thread] = next(_numbers)
            _publish()
        yield
    finally:
        with _lock:
            _running.pop(thread, None)
            _publish()


class ScopedGraphManager:
    """A scope for a graph that runs once, such as an initializer.

    When it ends, also by an exception, all that the engine holds for that run is freed: code,
    packed weights and workspace. The graph compiles again if it runs later. The scope is
    process-wide, and a second run that reaches the engine inside it, on any thread, raises
    `tf.errors.InternalError`.
    """

    def start(self) -> None:
        """Opens the scope. Raises `RuntimeError` if one is open already."""
        global current
        with _lock:
            if current is not None:
                raise RuntimeError("a ScopedGraphManager is open already, and they do not nest")
            _library.open_scope()
            current = self

    def stop(self) -> None:
        """Ends the scope. Warns if it was empty, and raises `RuntimeError` if it is not open."""
        if not self._close(warns=True):
            raise RuntimeError("this ScopedGraphManager is not open")

    def __enter__(self) -> ScopedGraphManager:
        self.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(warns=kind is None)  # The exception says why nothing ran.

    def _close(self, *, warns: bool) -> bool:
        global current
        with _lock:
            if current is not self:
                return False
            current = None
            had_run = _library.close_scope()
        if warns and not had_run:
            message = "no run reached the engine inside this ScopedGraphManager"
            warnings.warn(message, _library.SpotweldWarning, stacklevel=3)
        return True
