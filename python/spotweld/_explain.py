"""`spotweld.explain`. The library measures and writes the report; see src/plugin/explain.h."""

from __future__ import annotations

import functools
import html
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spotweld import _library
from spotweld._sources import Sources

_lock = threading.Lock()  # The library has one report at a time.


class Report:
    """What ran; only `explain` makes one. It prints as text, and a notebook shows its page.

    Attributes:
        html: The page, which is one file without scripts.
    """

    __module__ = "spotweld"

    def __init__(self, text: str, page: str, data: str) -> None:
        self._text, self.html, self._json = text, page, data

    @functools.cached_property
    def _data(self) -> dict[str, list[dict[str, Any]]]:
        return dict(json.loads(self._json))

    @property
    def clusters(self) -> list[dict[str, Any]]:
        return self._data["clusters"]

    @property
    def kernels(self) -> list[dict[str, Any]]:
        """All of them, in the order in which they first ran."""
        return self._data["kernels"]

    @property
    def left(self) -> list[dict[str, Any]]:
        """The `name`, `op`, `reason` and `source` of each node that is left to TensorFlow."""
        return self._data["left"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        """A frame keeps the styles apart. Without the base, its links would load the notebook."""
        page = self.html.replace("<head>", "<head><base href=about:srcdoc>", 1)
        style = "width:100%;height:640px;border:0;resize:vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Runs `fn(*args, **kwargs)` once with Spotweld, and reports what ran where, and why.

    `fn` is a `tf.function`, or anything that can be made one, such as a Keras model. It runs with
    its own options if it is a `spotweld.function`, or else with those of `enable`, or else with the
    defaults. It works on copies of the variables. Its other effects, such as prints, happen.
    """
    from spotweld import _trace

    with _trace.aside("explain", fn, args, kwargs) as trace, _lock:
        shown = ", ".join(f"{name}={value}" for name, value in trace.options.items())
        facts = {"Options": shown or "the defaults"}
        if trace.is_for_xla():
            facts["Note"] = "the function has jit_compile=True, so XLA runs all of it"
        try:
            number = _library.open_report(trace.name, facts)
            trace.run({**trace.options, "_report": str(number)})
            return Report(*_library.render_report(Sources(trace.graph).line_of))
        finally:
            _library.close_report()
