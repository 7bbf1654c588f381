"""The pump's positions, on a clock that the test moves."""

import asyncio
import contextlib
from types import SimpleNamespace

from connectors.sinks import pump
from connectors.sinks.base import SinkError


class Script:
    """A feed and a sink in one. Each step is (time, position, backlog, whether the flush works)."""

    name, hold_seconds = "script", 150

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
        if not self._works:
            raise SinkError("away")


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
