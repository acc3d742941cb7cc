"""Pages that are generated."""

import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_list_of_ops_is_current():
    page = runpy.run_path(str(DOCS / "list_ops.py"))["page"]()
    assert (DOCS / "ops.md").read_text(encoding="utf-8") == page, "run `make docs`"
