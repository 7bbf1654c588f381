"""The JSON Schema of a diagnosis, from the declarations: `python -m tests.kinds.json_schema`."""

import json
from typing import Any

import msgspec

from pipeline.kinds.registry import CATALOG
from pipeline.model.catalog import Catalog
from pipeline.model.diagnosis import Diagnosis

# What the first release printed and stored has none of these.
_ADDED_LATER = ("changed_at",)
_FIRING_OR_RESOLVED = {
    "if": {"properties": {"state": {"const": "firing"}}},
    "then": {"properties": {"resolution": {"const": None}, "ended_at": {"const": None}}},
    "else": {"properties": {"resolution": {"type": "string"}, "alerting": {"const": False}}},
}
_AN_ALERT_HAS_A_FIX = {
    "if": {"properties": {"alerting": {"const": True}}},
    "then": {"properties": {"fixes": {"minItems": 1}}},
}


def diagnosis_schema(catalog: Catalog = CATALOG) -> dict[str, Any]:
    """Kinds and causes are only examples in it, since consumers must tolerate new ones."""
    kinds = list(catalog.kinds.values())
    (_, *facts), definitions = msgspec.json.schema_components([Diagnosis, *(kind.facts for kind in kinds)])
    diagnosis = definitions.pop("Diagnosis")
    diagnosis["required"] = [name for name in diagnosis["properties"] if name not in _ADDED_LATER]
    diagnosis["properties"]["kind"]["examples"] = list(catalog.kinds)
    definitions["Subject"]["required"] = list(definitions["Subject"]["properties"])
    rules = [
        {
            "if": {"properties": {"kind": {"const": kind.name}}},
            "then": {"properties": {"cause": {"examples": [cause.name for cause in kind.causes]}, "facts": own_facts}},
        }
        for kind, own_facts in zip(kinds, facts, strict=True)
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **diagnosis,
        "title": "A schedwatch diagnosis",
        "allOf": [_FIRING_OR_RESOLVED, _AN_ALERT_HAS_A_FIX, *rules],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(diagnosis_schema(), indent=1))
