"""Notices and progress. They go to stderr, which leaves stdout to the result."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

from pipeline.model.text import printable, shorten

_CLEAR_LINE = "\r\x1b[K"


def notice(text: str) -> None:
    print("schedwatch:", " ".join(printable(text).splitlines()), file=sys.stderr)


@contextmanager
def progress(every: float = inf) -> Iterator[Callable[[str], None]]:
    """One line that rewrites itself on a terminal. Elsewhere it is a notice, once in so many seconds."""
    is_terminal, due = sys.stderr.isatty(), time.monotonic() + every

    def show(text: str) -> None:
        nonlocal due
        if text and not is_terminal and time.monotonic() >= due:
            due = time.monotonic() + every
            notice(text)
        elif is_terminal:
            line = shorten(" ".join(printable(text).split()), shutil.get_terminal_size().columns - 1)
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")
