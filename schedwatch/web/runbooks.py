"""The runbooks that ship in the package, as HTML."""

import re
from functools import cache
from importlib.resources import files

from markdown_it import MarkdownIt
from markupsafe import Markup

from pipeline.kinds.registry import CATALOG

_LINK_TO_ANOTHER = re.compile(r"\]\(\.\./(\w+)/runbook\.md\)")


@cache
def runbook_texts() -> dict[str, str]:
    """By kind."""
    return {kind: (files("pipeline.kinds") / kind / "runbook.md").read_text("utf-8") for kind in sorted(CATALOG.kinds)}


def runbook_html(kind: str) -> Markup:
    # The page has the heading.
    _, _, body = runbook_texts()[kind].partition("\n")
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return Markup(parser.render(_LINK_TO_ANOTHER.sub(r"](?runbook=\1)", body)))
