"""Reading the fields of an object, any of which may be absent or of the wrong type."""

from typing import Any

from pipeline.model.text import as_name, printable, shorten

Json = dict[str, Any]

_LONGEST_TEXT = 16_000


def mapping(value: object, *path: str) -> Json:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def are_all_text(pairs: Json) -> bool:
    """Both the keys and the values."""
    return {*map(type, pairs), *map(type, pairs.values())} <= {str}


def text_of(value: object) -> str:
    return printable(shorten(value, _LONGEST_TEXT)) if isinstance(value, str) else ""


def name_of(value: object) -> str | None:
    return as_name(value) or None if isinstance(value, str) else None


def count_of(value: object) -> int:
    """Shippers that go through protobuf write a whole number as 15.0 or "15". Anything else is 0."""
    text = str(value).removesuffix(".0") if isinstance(value, int | float | str) else ""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else 0


def condition_of(item: Json, name: str) -> Json:
    """The condition of this type in the object's status. It is empty if there is none."""
    for condition in mappings(mapping(item, "status").get("conditions")):
        if condition.get("type") == name:
            return condition
    return {}


def is_true(condition: Json) -> bool:
    # YAML that was written by hand has no quotes around the status.
    return condition.get("status") in ("True", True)


def is_false(condition: Json) -> bool:
    return condition.get("status") in ("False", False)


def controller_of(metadata: Json) -> Json:
    """The owner reference that is marked as the controller, or else the first."""
    owners = mappings(metadata.get("ownerReferences"))
    return next((owner for owner in owners if owner.get("controller")), owners[0] if owners else {})
