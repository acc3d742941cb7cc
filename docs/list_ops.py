"""Prints ops.md from the engine's registry. `make docs` runs it."""

import itertools
import textwrap

from flowstone import _engine

INTRODUCTION = """\
# Ops

flowstone has these {count} ops. `make docs` writes this page from the engine's
registry. A graph that needs another op is refused with that op's name.

| Mark | What `tf.gradients` does at the op |
|---|---|
| **Bold** | Applies its gradient. |
| Plain | Stops there: no output varies smoothly with an input. |
| † | Raises `LookupError` if a gradient has to pass through: the op has no rule. |

ᴳ marks an op that can run on a [GPU](devices.md). The others run on the CPU.
"""

# Their rules are part of the differentiation of branches and loops, not of the registry.
CONTROL_FLOW = {"Enter", "Exit", "Merge", "NextIteration", "Switch"}


def entry(name: str) -> str:
    op = _engine.find_op(name)
    assert op is not None
    place = "ᴳ" if op.runs_on_device else ""
    if op.stops_gradient or not op.arguments or not op.results:
        return name + place
    has_gradient = op.has_gradient or name.removeprefix("Ref") in CONTROL_FLOW
    return f"**{name}**{place}" if has_gradient else f"{name}†{place}"


def page() -> str:
    names = sorted((name for name in _engine.op_names() if name[0] != "_"), key=str.lower)
    parts = [INTRODUCTION.format(count=len(names))]
    for letter, group in itertools.groupby(names, lambda name: name[0]):
        parts.append(f"## {letter}\n\n{textwrap.fill(', '.join(map(entry, group)), 100)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
