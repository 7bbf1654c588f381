"""The fast way through a log file gives what the line-by-line way gives, or declines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.sources.live.entries import as_log_text
from connectors.sources.live.file_lines import read_line, with_times
from pipeline.parse.klog import Calendar
from pipeline.parse.log_batches import whole_entries
from pipeline.parse.plain import plain_entries

CALENDAR = Calendar(1_772_409_600.0)
KLOG = b"I0302 08:00:01.123456       1 server.go:175] "
CRI = b"2026-03-02T08:00:01.123456789Z stderr F "
_PREFIXES = [b"", b"", CRI, CRI, CRI.replace(b" F", b" P"), b"\0\0", b"\t"]
_TEXTS = [b"ok", b"ok", "z\u00fcrich".encode(), b"\xff", b"config=<", b"a < b", b"crlf\r", b"x" * 70_000]
_ROWS = st.tuples(st.sampled_from(_PREFIXES), st.sampled_from([KLOG, KLOG, KLOG, b""]), st.sampled_from(_TEXTS))


def line_by_line(rows):
    lines = [read_line(row) for row in rows]
    assert whole_entries(lines) == len(lines)
    return as_log_text(with_times(lines, CALENDAR), "log", "scheduler", None, CALENDAR)[0].text


@pytest.mark.parametrize("prefix", [b"", CRI])
def test_an_ordinary_log_takes_it(prefix):
    rows = [prefix + KLOG + b"ok"] * 3000
    assert plain_entries(b"\n".join([*rows, b""]).decode(errors="replace")) == line_by_line(rows)


@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(st.lists(_ROWS.map(b"".join), min_size=1, max_size=3))
def test_whatever_takes_it_comes_out_the_same(rows):
    if text := plain_entries(b"\n".join([*rows, b""]).decode(errors="replace")):
        assert text == line_by_line(rows)
