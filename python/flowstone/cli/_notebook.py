"""The Python in a Jupyter notebook."""

import ast
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

# These only measure or wrap the Python that follows them, which therefore stays.
_WRAPPER = re.compile(r"%%(time|timeit|capture|prun)\b")
_TIMED_LINE = re.compile(r"^(\s*)%time\s+")
_IPYTHON_LINE = re.compile(r"\s*([%!?]|[\w, ]+=\s*[%!]|[\w.]+\?\??\s*$|(cd|ls|pip|pwd)\s)")


class Cell(NamedTuple):
    name: str
    """As in "a.ipynb:cell 3", counting cells of every kind from 1."""
    lines: list[str]

    def parse(self) -> tuple[ast.Module, list[str]]:
        """The cell's Python, at the same line numbers, and the lines that were skipped."""
        lines = list(self.lines)
        skipped: list[str] = []
        first = next((line for line in lines if line.strip()), "")
        if first.startswith("%%") and not _WRAPPER.match(first):
            return ast.parse(""), [f"{first.strip()} (the whole cell)"]
        # Only the parser can tell a magic from a string's line or a formula's continuation.
        while True:
            try:
                return ast.parse("".join(lines), self.name), skipped
            except SyntaxError as error:
                at = min(error.lineno or 1, len(lines)) - 1
                line = lines[at]
                if _TIMED_LINE.match(line):
                    lines[at] = _TIMED_LINE.sub(r"\1", line)
                    continue
                if not _IPYTHON_LINE.match(line):
                    raise
                skipped.append(line.strip())
                lines[at] = line.removesuffix(line.lstrip()) + "pass\n"
                while line.rstrip().endswith("\\") and (at := at + 1) < len(lines):
                    line, lines[at] = lines[at], "\n"


def _code_cells(path: str, content: bytes) -> Iterator[Cell]:
    notebook = json.loads(content)
    sheets = notebook.get("worksheets", [notebook])  # format 3, or 4
    for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
        if cell["cell_type"] == "code":
            source = "".join(cell["source" if "source" in cell else "input"])
            yield Cell(f"{path}:cell {number}", [f"{line}\n" for line in re.split("\r?\n", source)])


def read_cells(path: str, content: bytes) -> list[Cell]:
    try:
        return list(_code_cells(path, content))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"not a notebook ({type(error).__name__}: {error})") from None
