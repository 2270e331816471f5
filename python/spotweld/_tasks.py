"""Which tasks of a cluster of machines this process is.

A graph that it optimizes may hold the nodes of other tasks, which may lack Spotweld. A process
usually takes its place in a cluster after `enable`, so hooks watch for that.
"""

from __future__ import annotations

import functools
import gc
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.training import server_lib

from spotweld import _library
from spotweld._hooks import Function, Hooks

# The tasks of its servers, which TensorFlow cannot stop. They run their clients' functions, whose
# names may mean something else here; so with a server, no function's body is fetched by name.
served: set[str] = set()


def _prefix(server: Any) -> str:
    return f"/job:{server.job_name}/replica:0/task:{server.task_index}/"


def _publish() -> None:
    eager = context.context()
    joined = (getattr(eager, name, None) for name in ("_server_def", "_collective_ops_server_def"))
    _library.set_tasks(served | {_prefix(server) for server in joined if server})


def _start_server(original: Function, server: Any) -> None:
    served.add(_prefix(server.server_def))
    _library.set_eager_context(None)
    _publish()
    original(server)


def _join(original: Function, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    _publish()


@functools.cache
def _find_earlier_servers() -> None:
    """TensorFlow keeps no list of them. The search is slow, so it is made once."""
    for server in gc.get_referrers(server_lib.Server):
        if type(server) is server_lib.Server and hasattr(server, "_server"):
            served.add(_prefix(server.server_def))


HOOKS = Hooks(
    (server_lib.Server, "start", _start_server),
    (context.Context, "set_server_def", _join),
    (context.Context, "update_server_def", _join),
    (context.Context, "enable_collective_ops", _join),
)


def switch_on() -> None:
    HOOKS.install()
    _find_earlier_servers()
    _publish()
