"""The pages of the manual and their code samples."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return _FENCE.sub("", read(page))


def samples(page, language):
    blocks = _FENCE.findall(read(page))
    return [textwrap.dedent(code) for _, marked, code in blocks if marked == language]


def pages_with(language):
    return [page for page in PAGES if samples(page, language)]
