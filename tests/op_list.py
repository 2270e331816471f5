"""As a script, rewrites the end of docs/ops.md from the engine's tables."""

import textwrap
from collections import defaultdict
from pathlib import Path

from op_rows import DTYPES, FLOW_ROWS, TYPES_TAKEN

PATH = Path(__file__).parents[1] / "docs" / "ops.md"
MARK = "<!-- tests/op_list.py writes the rest of this page. -->\n"

FAMILIES = {
    "integers": [t for t in DTYPES if t.is_integer],
    "signed integers": [t for t in DTYPES if t.is_integer and not t.is_unsigned],
    "floats": [t for t in DTYPES if t.is_floating],
}


def types_text(dtypes):
    if len(dtypes) in (0, len(DTYPES)):
        return "any" if dtypes else "none"
    names = {t: t.name for t in dtypes}
    for name, family in reversed(FAMILIES.items()):
        if set(family) <= set(dtypes):
            names |= dict.fromkeys(family, name)
    return ", ".join(dict.fromkeys(names.values()))


def listed(ops):
    return ", ".join(f"`{op}`" for op in sorted(ops))


def page():
    groups = defaultdict(list)
    for op, dtypes in TYPES_TAKEN.items():
        groups[tuple(dtypes)].append(op)
    rows = sorted((-len(dtypes), types_text(dtypes), listed(ops)) for dtypes, ops in groups.items())
    lines = [
        PATH.read_text().split(MARK)[0] + MARK,
        "## Ops on tensors\n",
        "| types | ops |",
        "|---|---|",
        *(f"| {types} | {ops} |" for _, types, ops in rows),
        "\n## Ops with functions, lists or optionals\n",
        textwrap.fill(listed(FLOW_ROWS), 100),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(page())
