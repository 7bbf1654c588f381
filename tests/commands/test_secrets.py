"""Saved input passes no collector, so the commands that read it must mask it themselves."""

import json
import re

import pytest

from tests.commands.running import inputs_of, run
from tests.invented_secrets import QUOTED, invent

# Wherever a text is cut, the cut falls in a password, and takes away the @ by which it is known.
PASSWORDS = f" redis://:{'Zq7' * 60}@cache" * 14


@pytest.mark.parametrize(
    ("command", "case"),
    [
        (["diagnose"], "missing-label-1.34"),
        (["diagnose"], "node-lost-1.34"),
        (["diagnose"], "apiserver-outage-1.34"),
        (["explain", "shop/target-100", "--from"], "per-node-100-1.34"),
    ],
)
def test_no_part_of_a_secret_is_left_where_a_message_is_cut(tmp_path, command, case):
    for path in inputs_of(case):
        ending = r'(?m)(err=".*)"$' if path.suffix == ".log" else r'("(?:message|note)": ?"(?:[^"\\]|\\.)*)"'
        (tmp_path / path.name).write_text(re.sub(ending, rf'\1{PASSWORDS}"', path.read_text()))
    out = run(*command, *tmp_path.iterdir(), "--format=json").out
    assert "Zq7" not in out
    assert "redis://:[masked]@cache" in out


@pytest.mark.parametrize(
    ("kind", "reason", "opening"),
    [
        ("ReplicaSet", "FailedCreate", 'Error creating: admission webhook "a.example.com" denied the request: '),
        ("Pod", "FailedScheduling", 'running PreBind plugin "Site": '),
    ],
)
def test_no_kind_of_secret_in_an_event_is_printed(paste, kind, reason, opening):
    for template in QUOTED.values():
        text, _, bodies = invent(template)
        event = {"kind": "Event", "type": "Warning", "reason": reason, "lastTimestamp": "2026-03-02T08:00:00Z"}
        about = {"kind": kind, "namespace": "shop", "name": "web"}
        outcome = paste(json.dumps(event | {"involvedObject": about, "message": opening + text}))
        assert not [body for body in bodies if body in outcome.out + outcome.err], text
        assert "[masked]" in outcome.out
