"""The fast way through a busy log file: where every line is one whole klog entry, none is looked at by itself."""

import re

from pipeline.parse.envelopes import LONGEST_ENTRY

_CRI_PREFIX = re.compile(rb"\n[0-9][0-9T:.+Z-]{19,39}+ std(?:err|out) F ")
_NOT_KLOG = re.compile(rb"\n(?![IWEF][01][0-9]{3} [0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6} |\Z)")


def plain_entries(rows: bytes) -> str | None:
    """Whole lines, bare or as CRI stores them, as the text of a LogText. None if any of them needs more care."""
    plain = _CRI_PREFIX.sub(b"\n", b"\n" + rows) if rows[:1].isdigit() else b"\n" + rows
    if not rows or _NOT_KLOG.search(plain) or b"\r" in plain or (b"<" in plain and b"=<\n" in plain):
        return None
    step = LONGEST_ENTRY // 2
    if any(plain.find(b"\n", start, start + step) < 0 for start in range(0, len(plain), step)):
        return None
    return plain[1:].decode(errors="replace")
