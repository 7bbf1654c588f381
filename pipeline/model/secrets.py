"""Masks tokens, keys and passwords in text from clusters."""

import re

from msgspec import structs

from pipeline.model.records import Event, LogText, Part, Pod

_MASK = "[masked]"
_VALUE = r"""\\?["']?[ ]?[=:][ ]?\\?["']?)(?![/\[])[^\s"'\\,&;)}\]]{6,}"""
# A pattern is tried only on text that holds its clue, and one rare character is the cheapest clue to look for.
# What its group matches is kept.
_SECRETS = [
    (clue, re.compile(pattern))
    for clue, pattern in [
        ("J", r"eyJ(?<![\w-]eyJ)()[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
        ("~", r"sha256~()[\w-]{43}"),
        ("@", r"(://[^\s/:@]{1,100}+:)[^\s/@]{1,200}+(?=@)"),
        ("B", r"(Bearer |Basic (?<=ion: Basic ))[\w.~+/=-]{12,}+"),
        ("K", r"(PRIVATE KEY-----)(?:[\w+/= ]|\\n){16,}+"),
        ("K", r"AKIA()[0-9A-Z]{16}"),
        ("K", rf"(K(?:(?<=piK)ey|(?<=_K)EY|(?<=TOK)EN){_VALUE}"),
        ("W", rf"(PASSWORD{_VALUE}"),
        ("R", rf"(SECRET{_VALUE}"),
        ("oken", rf"(oken{_VALUE}"),
        ("assw", rf"(assw(?:or)?d{_VALUE}"),
        ("ecret", rf"(lient[_-]?[sS]ecret{_VALUE}"),
        ("key", rf"(key(?:(?<=pi[_-]key)|-data){_VALUE}"),
    ]
]


def mask(text: str) -> str:
    """Keeps every line break, so a batch of log entries stays as many."""
    for clue, pattern in _SECRETS:
        if clue in text:
            text = pattern.sub(rf"\1{_MASK}", text)
    return text


def masked(part: Part) -> Part:
    """As a part must be before it leaves its collector."""
    if isinstance(part, LogText):
        return structs.replace(part, text=mask(part.text))
    return structs.replace(part, message=mask(part.message)) if isinstance(part, Event | Pod) else part
