"""Counting a model's variables and activations."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def tensor_description(var: Any) -> str:
    return f"({var.dtype.name} {'x'.join(str(size) for size in var.shape)})"


def _heading(text: str) -> str:
    return f"---------\n{text}\n---------"


def analyze_vars(variables: Iterable[Any], print_info: bool = False) -> tuple[int, int]:
    """The number of elements and of bytes."""
    lines, elements, size = [_heading("Variables: name (type shape) [size]")], 0, 0
    for variable in variables:
        count = variable.shape.num_elements() or 0
        own_size = count * variable.dtype.base_dtype.size
        elements, size = elements + count, size + own_size
        lines.append(f"{variable.name} {tensor_description(variable)} [{count}, bytes: {own_size}]")
    if print_info:
        totals = f"Total size of variables: {elements}", f"Total bytes of variables: {size}"
        print(*lines, *totals, sep="\n")
    return elements, size


def analyze_ops(graph: Any, print_info: bool = False) -> int:
    """The number of elements in the results whose shapes are known."""
    lines, total = [_heading("Operations: name -> (type shapes) [size]")], 0
    for op in graph.get_operations():
        count = sum(output.shape.num_elements() or 0 for output in op.outputs)
        total += count
        if print_info:
            known = (tensor_description(x) for x in op.outputs if x.shape.ndims is not None)
            lines.append(f"{op.name} \t-> {', '.join(known)} [{count}]")
    if print_info:
        print(*lines, sep="\n")
    return total
