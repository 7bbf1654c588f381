"""A piece of an object's YAML or JSON, too small to say what it is of. Its messages can still be read."""

from collections.abc import Iterator

from pipeline.parse.fields import text_of

_DEEPEST = 6
_MOST_ITEMS = 50


def messages_in(value: object, depth: int = 0) -> Iterator[str]:
    """The messages in the value, each written as a row of an event table."""
    if isinstance(value, dict):
        message, reason = " ".join(text_of(value.get("message")).split()), text_of(value.get("reason"))
        if message:
            # Without its reason, a webhook's error could be about any sort of object.
            yield f"Warning  FailedCreate  {message}" if reason == "FailedCreate" else message
        value = list(value.values())
    for inner in value[:_MOST_ITEMS] if isinstance(value, list) and depth < _DEEPEST else ():
        yield from messages_in(inner, depth + 1)
