"""JSON as text, in and out."""

from typing import Any

import msgspec
import orjson


def parse_json(text: str | bytes | memoryview) -> Any:
    """Raises orjson.JSONDecodeError only for text that is not JSON. orjson also raises it when it is out of memory."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "memory" in error.msg:
            raise MemoryError from error
        raise


def json_line(document: object) -> bytes:
    return orjson.dumps(msgspec.to_builtins(document), option=orjson.OPT_APPEND_NEWLINE)
