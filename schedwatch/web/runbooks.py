"""The runbooks of the kinds, as HTML."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

from pipeline.kinds.registry import CATALOG

_LINK_TO_ANOTHER = re.compile(r"\]\(\.\./(\w+)/runbook\.md\)")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")


class FirstStep(NamedTuple):
    cause: str
    headline: str
    action: Markup
    # The other columns of the cause's row, each with its heading.
    details: list[tuple[str, Markup]]


@cache
def runbook_texts() -> dict[str, str]:
    """By kind."""
    return {kind: (files("pipeline.kinds") / kind / "runbook.md").read_text("utf-8") for kind in sorted(CATALOG.kinds)}


def runbook_html(kind: str) -> Markup:
    # The page has the heading.
    return Markup(_PARSER.render(_linked(kind).partition("\n")[2]))


def first_step(kind: str, cause: str) -> FirstStep | None:
    """From the cause's row in the table of causes, whose last column says what to do."""
    rows = [line.strip("| ").split(" | ") for line in _linked(kind).splitlines() if line.startswith("| ")]
    start = next((index for index, row in enumerate(rows) if row[0] == "Cause"), len(rows))
    row = next((row for row in rows[start:] if f"`{cause}`" in row[0]), None)
    if row is None:
        return None
    *details, action = (Markup(_PARSER.renderInline(cell)) for cell in row[1:])
    return FirstStep(cause, CATALOG.headline(kind, cause), action, list(zip(rows[start][1:], details, strict=False)))


def _linked(kind: str) -> str:
    return _LINK_TO_ANOTHER.sub(r"](?runbook=\1)", runbook_texts()[kind])
