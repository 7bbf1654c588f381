"""Notices and progress. They go to stderr, which leaves stdout to the result."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pipeline.model.text import printable, shorten

_CLEAR_LINE = "\r\x1b[K"


def notice(text: str) -> None:
    print("schedwatch:", " ".join(printable(text).splitlines()), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """One line that rewrites itself, on a terminal only."""
    is_terminal = sys.stderr.isatty()

    def show(text: str) -> None:
        if is_terminal:
            line = shorten(" ".join(printable(text).split()), shutil.get_terminal_size().columns - 1)
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")
