"""Diagnoses for programs."""

import msgspec
import orjson

from pipeline.model.diagnosis import Diagnosis


def json_line(diagnosis: Diagnosis) -> bytes:
    return orjson.dumps(msgspec.to_builtins(diagnosis), option=orjson.OPT_APPEND_NEWLINE)
