"""Resource quantities in thousandths, which is the precision that the API server keeps."""

import re
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor

from pipeline.placement.objects.fields import word

Amounts = dict[str, int]

ONE = 1000
MEBI = 2**20 * ONE

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:([KMGTPE]i)|[eE]([+-]?\d{1,2})|([numkMGTPE]?))", re.ASCII
)


class BadQuantity(ValueError):
    pass


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise BadQuantity(f"{text[:40]!r} is not a quantity")
    number, binary, exponent, decimal = match.groups()
    factor = _BINARY[binary] if binary else Fraction(10) ** (int(exponent) if exponent else _POWERS[decimal])
    return ceil(Fraction(number) * factor * ONE)


def amounts_of(value: object) -> Amounts:
    pairs = value.items() if isinstance(value, dict) else ()
    return {word(name): parse_quantity(word(text)) for name, text in pairs}


def as_scheduled(resource: str, amount: int) -> int:
    """The scheduler rounds everything but CPU up to a whole number."""
    return amount if resource == "cpu" else -(-amount // ONE) * ONE


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def write_quantity(resource: str, amount: int) -> str:
    """The exact amount, as a manifest writes it."""
    if amount % ONE:
        return f"{amount}m"
    if amount and is_bytes(resource):
        for suffix, factor in _BINARY.items():
            if amount % (factor * ONE) == 0:
                return f"{amount // (factor * ONE)}{suffix}"
    return str(amount // ONE)


def describe_number(resource: str, amount: int, *, up: bool = False) -> str:
    """The amount for a person to read. It is rounded down unless `up`."""
    if is_bytes(resource):
        for suffix, factor in _BINARY.items():
            if amount >= factor * ONE:
                hundredths = (ceil if up else floor)(Fraction(amount * 100, factor * ONE))
                return f"{hundredths / 100:g}{suffix}"
    return f"{amount / ONE:.3f}".rstrip("0").rstrip(".")


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def describe_need(resource: str, amount: int) -> str:
    return f"{describe_number(resource, amount, up=True)} {resource_name(resource)}"
