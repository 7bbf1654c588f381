"""Diagnoses and explanations for programs."""

import msgspec
import orjson


def json_line(document: object) -> bytes:
    return orjson.dumps(msgspec.to_builtins(document), option=orjson.OPT_APPEND_NEWLINE)
