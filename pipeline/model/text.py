"""Keeping text from clusters harmless and short."""

import re
from collections.abc import Iterable

_ESCAPE_SEQUENCE = r"\x1b\[[0-?]{0,40}[ -/]?[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
# Control characters but newline and tab, direction overrides, and surrogates, which JSON cannot carry.
_UNPRINTABLE = re.compile(_ESCAPE_SEQUENCE + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


_NOT_IN_A_NAME = re.compile(r"^-|[^\w.:@/-]|(?<=:)/", re.ASCII)
_QUOTATION_MARKS = re.compile("[\u201c-\u201f\u275d\u275e\u301d-\u301f\uff02]")
# A host with no dot, an address, and a name under .svc or .local are all inside the cluster.
_OUTSIDE_LINK = re.compile(r"(?<=\w)://(?!(?:[\w-]+|[\d.]+|[\w.-]+\.(?:svc|local))(?::\d+)?(?:[/\s\"]|$))|(?<=\bwww)\.")


def as_name(text: str) -> str:
    """The API server does not check every field that holds a name, so one can hold a sentence or a flag."""
    return _NOT_IN_A_NAME.sub("_", text[:317])


def quotation(text: str, event_in: str | None, otherwise: str) -> str:
    """A sentence that quotes the text. Its source is an event in that namespace, or else `otherwise`."""
    source = otherwise if event_in is None else f"An event in {event_in}" if event_in else "An event"
    return f"{source} says: \u201c{_QUOTATION_MARKS.sub(chr(34), text).rstrip('.')}\u201d."


def without_links(text: str) -> str:
    """Chat and mail programs make a link of any address, and nobody should follow one that a tenant wrote."""
    return _OUTSIDE_LINK.sub(lambda found: f"[{found[0][0]}]{found[0][1:]}", text)


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("", text)


def count_lines(text: str) -> int:
    """`str.count` looks at each character. Removing a byte uses memchr, and is up to three times as fast."""
    data = text.encode(errors="replace")
    return len(data) - len(data.replace(b"\n", b""))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listing(names: Iterable[str], limit: int = 4) -> str:
    """`a, b and c`, or `a, b and 3 more` past the limit."""
    items = list(names)
    if len(items) > limit:
        items[limit - 1 :] = [f"{len(items) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def pool_name(label: str) -> str:
    """The name in a pool's label, which is key=value, or only the key of a node role."""
    key, _, value = label.partition("=")
    return value or key.rpartition("/")[2]
