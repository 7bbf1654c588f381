"""The result of trying one thing that a command will need."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    # A note is something that works less well than it could.
    status: Literal["ok", "note", "failed"]
    text: str
    fix: str = ""
