"""Runs the command in this process, which takes a hundredth of the time of a new one."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.main import get_command

from schedwatch.cli import main
from tests.schema import validate

RECORDED = Path(__file__).parent.parent / "recorded"
# Typer builds the commands from their signatures at each call, which takes longer than most runs.
_get_command_once = cache(get_command)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @cached_property
    def diagnoses(self):
        assert self.status == 0, self.err
        diagnoses = [json.loads(line) for line in self.out.splitlines()]
        for diagnosis in diagnoses:
            validate(diagnosis)
        return diagnoses

    @property
    def names(self):
        return sorted(f"{found['kind']}/{found['cause']}" for found in self.diagnoses)

    @property
    def essentials(self):
        """What must not depend on how the input was delivered."""
        keys = ("kind", "cause", "subject", "state", "peak_severity", "started_at", "ended_at")
        return sorted(json.dumps([found[key] for key in keys]) for found in self.diagnoses)

    def only(self, name=None):
        """The one diagnosis of a kind, of a kind and cause, or of all."""
        (found,) = (d for d in self.diagnoses if name in (None, d["kind"], f"{d['kind']}/{d['cause']}"))
        return found


def run(*arguments, stdin=b""):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        patch("sys.argv", ["schedwatch", *map(str, arguments)]),
        patch("typer.main.get_command", _get_command_once),
        patch("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    out.flush()
    return Outcome(stop.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())


def inputs_of(case):
    return sorted(path for path in (RECORDED / case).iterdir() if path.name != "expect.json")
