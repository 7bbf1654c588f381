"""The pump's positions, on a clock that the test moves."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from connectors.retrying import retry_after
from connectors.sinks import pump
from connectors.sinks.base import SinkError


class Script:
    """A feed and a sink in one. Each step is (time, position, backlog, whether the flush works)."""

    name, delay_seconds = "script", 150

    def __init__(self, steps):
        self._steps = iter(steps)
        self.now = self.backlog = 0
        self.saved = []

    async def read(self, _):
        try:
            self.now, self._position, self.backlog, self._works = next(self._steps)
        except StopIteration:
            raise EOFError from None
        return []

    async def is_caught_up(self):
        return True

    def position(self):
        return self._position

    def save(self, position):
        self.saved.append((self.now, position))

    async def flush(self, _):
        if isinstance(self._works, SinkError):
            raise self._works
        if not self._works:
            raise SinkError("away")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait before a retry, which takes no time."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    return waits


def saved_positions(monkeypatch, *steps):
    script = Script(steps)
    monkeypatch.setattr(pump, "time", SimpleNamespace(time=lambda: script.now, monotonic=lambda: script.now))
    with contextlib.suppress(EOFError):
        asyncio.run(pump.Pump(script, script, backlog=100).run())
    return script.saved


def test_a_sink_that_always_holds_something_back_still_advances_by_its_hold(monkeypatch):
    steps = [(0, "a", 1, True), (100, "b", 1, True), (150, "c", 1, True), (260, "d", 1, True), (270, "e", 0, True)]
    assert saved_positions(monkeypatch, *steps) == [(150, "a"), (260, "b"), (270, "e")]


def test_no_position_is_saved_until_a_flush_has_worked(monkeypatch):
    assert saved_positions(monkeypatch, (0, "a", 0, False), (500, "b", 0, False), (600, "c", 0, True)) == [(600, "c")]


def test_waits_grow_to_15_seconds_begin_again_after_a_success_and_yield_to_the_sinks_wish(monkeypatch, waits):
    outcomes = [*[False] * 8, True, False, SinkError("busy", retry_after=40.0)]
    saved_positions(monkeypatch, *((0, "a", 0, outcome) for outcome in outcomes))
    assert waits[:8] == sorted(waits[:8])
    assert (waits[0] <= 1, waits[7], waits[8] <= 1, waits[9]) == (True, 15, True, 40)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("9" * 400, 120), ("Fri, 01 Jan 2100 00:00:00 GMT", 120), ("soon", None), ("-1", None), (None, None)],
    ids=range(6),
)
def test_retry_after_is_seconds_or_a_date_and_is_bounded(header, seconds):
    assert retry_after(header) == seconds
