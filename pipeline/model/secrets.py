"""Masks tokens, keys and passwords in text from clusters."""

import re

_MASK = "[masked]"
# Each pattern starts with a literal, and is tried only on text that holds it, so that a clean log costs little.
_NAMED = r"""(\\?["']?[ ]?[=:][ ]?\\?["']?)(?![/\[])[^\s"'\\,&;)}\]]{6,}"""
_SECRETS = [
    (literal, re.compile(f"({re.escape(literal)}){rest}"), replacement)
    for literal, rest, replacement in [
        ("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+", _MASK),
        ("earer ", r"[\w.~+/=-]{16,}+", rf"\1{_MASK}"),
        ("ion: Basic ", r"[\w+/=]{8,}+", rf"\1{_MASK}"),
        ("PRIVATE KEY-----", r"(?:[\w+/= ]|\\n){16,}+", rf"\1{_MASK}"),
        ("://", r"([^\s/:@]{1,100}+:)[^\s/@]{1,200}+@", rf"\1\2{_MASK}@"),
        ("AKIA", r"[0-9A-Z]{16}", _MASK),
        ("sha256~", r"[\w-]{43}", _MASK),
        *((name, _NAMED, rf"\1\2{_MASK}") for name in ("oken", "OKEN", "assword", "ASSWORD", "asswd")),
        *((name, _NAMED, rf"\1\2{_MASK}") for name in ("lient_secret", "lient-secret", "lientSecret", "ECRET")),
        *((name, _NAMED, rf"\1\2{_MASK}") for name in ("pi_key", "pi-key", "piKey", "_KEY", "key-data")),
    ]
]


def mask(text: str) -> str:
    """Keeps every line break, so a batch of log entries stays as many."""
    for literal, pattern, replacement in _SECRETS:
        if literal in text:
            text = pattern.sub(replacement, text)
    return text
