"""Log files, followed through rotation, truncation and restarts."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.sources.live import log_files
from connectors.sources.live.entries import as_log_text
from pipeline.model.records import LogText
from pipeline.parse.envelopes import Line
from pipeline.parse.klog import Calendar
from pipeline.parse.log_batches import whole_entries
from tests.services.kubelet import stamp
from tests.services.processes import wait_until
from tests.sources.support import Following, klog

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "scheduler.log"


@pytest.fixture
def follow(tmp_path):
    (tmp_path / "state").mkdir()

    def follow(pattern="*.log"):
        return Following(api=False, name="node", log_files=[str(tmp_path / pattern)], state_dir=tmp_path / "state")

    return follow


def append(path, *messages):
    with path.open("a") as file:
        file.writelines(f"{klog(message)}\n" for message in messages)


@pytest.mark.slow
def test_a_renamed_file_is_read_to_its_end_wherever_it_went(follow, log, tmp_path):
    append(log, "one")
    with follow() as following:
        following.wait_for_messages(["one"])
        elsewhere = log.rename(tmp_path / "archived")
        append(elsewhere, "two")
        append(log, "three")
        following.wait_for_messages(["one", "two", "three"])
        assert following.wait_until_current().covers == ["logs"]

    assert {part.source for part in following.parts(LogText)} == {f"node:{log}"}
    assert following.losses() == []


@pytest.mark.slow
def test_lines_that_were_unread_when_the_file_was_copied_and_truncated_come_from_the_copy(follow, log):
    append(log, "one")
    with follow() as following:
        following.wait_for_messages(["one"])
    append(log, "two")
    shutil.copy(log, f"{log}.1")
    log.write_text("")
    append(log, "three, which makes the file longer than what had been read of it")

    with follow() as following:
        following.wait_for_messages(["two", "three, which makes the file longer than what had been read of it"])
        log.write_text("")
        append(log, "four")
        wait_until(lambda: following.messages()[2:] == ["four"])
        following.wait_until_current()

    assert following.losses() == []


@pytest.mark.slow
def test_a_file_that_vanished_while_nobody_followed_it_is_a_loss(follow, log):
    append(log, "one")
    with follow() as following:
        following.wait_for_messages(["one"])
    log.unlink()
    append(log, "three")

    with follow() as following:
        following.wait_for_messages(["three"])
        following.wait_until_current()

    assert following.losses() == [f"node:{log} was rotated away before its end had been read"]


@pytest.mark.slow
def test_what_was_read_but_not_delivered_is_read_again(follow, log):
    append(log, "one")
    with follow() as first:
        first.wait_for_messages(["one"])
        first.accepting.clear()
        wait_until(lambda: first.is_waiting)
        append(log, "two")
        wait_until(lambda: first.collector.feeds.outbox.unsent.parts)

    with follow() as second:
        second.wait_for_messages(["two"])

    assert (second.wait_for(LogText).origin, second.wait_for(LogText).position) == (first.wait_for(LogText).origin, 1)


@pytest.mark.slow
def test_a_long_wait_for_delivery_repeats_nothing_and_a_truncation_during_it_is_a_loss(follow, log, monkeypatch):
    monkeypatch.setattr(log_files, "_LINGER_SECONDS", 0.0)
    append(log.with_name("quiet.log"), "quiet")
    with follow() as following:
        following.wait_for_messages(["quiet"])
        following.accepting.clear()
        wait_until(lambda: following.is_waiting)
        append(log, *(f"{number} {'x' * 1000}" for number in range(3_000)))
        wait_until(lambda: following.collector.feeds.outbox.is_full("logs"))
        log.write_text("")
        following.accepting.set()
        wait_until(following.losses)
        following.wait_until_current()

    assert following.messages().count("quiet") == 1
    assert following.losses() == [f"node:{log} was rotated away before its end had been read"]


@pytest.mark.slow
@pytest.mark.parametrize("kept_open", [10, 1])
def test_files_that_come_and_go_while_kafka_is_away_are_read_or_reported(follow, log, monkeypatch, kept_open):
    def is_open(name):
        return any(each.file and name in os.pread(each.file.fileno(), 200, 0) for each in list(readers[0]._logs))

    readers, run = [], log_files.LogFiles.run
    monkeypatch.setattr(log_files.LogFiles, "run", lambda self: readers.append(self) or run(self))
    monkeypatch.setattr(log_files, "_OPENING_SECONDS", 0.05)
    monkeypatch.setattr(log_files, "_MOST_UNLINKED_FILES", kept_open)
    append(log, "first")
    with follow() as following:
        following.wait_for_messages(["first"])
        following.accepting.clear()
        wait_until(lambda: following.is_waiting)
        append(log, *(f"{number} {'x' * 1000}" for number in range(3_000)))
        wait_until(lambda: following.collector.feeds.outbox.is_full("logs"))
        for name in ("second", "third", "last"):
            log.unlink()
            append(log, name)
            wait_until(lambda name=name: is_open(name.encode()))
        following.accepting.set()
        wait_until(lambda: "last" in following.messages())
        following.wait_until_current()

    expected = (["second", "third", "last"], 0) if kept_open > 1 else (["third", "last"], 1)
    assert (following.messages()[3_001:], len(following.losses())) == expected


def test_runs_that_begin_with_the_same_undated_line_are_not_taken_for_one(follow, log):
    log.write_text(f"Flag --port has been deprecated\n{klog('one')}\n")
    with follow() as following:
        following.wait_until_current()
        log.unlink()
        log.write_text(f"Flag --port has been deprecated\n{klog('two')}\n")
        wait_until(lambda: "two" in following.messages())

    first, second = following.parts(LogText)
    assert first.origin != second.origin
    assert abs(float(first.text[1:].split()[0]) - time.time()) < 600


@pytest.mark.parametrize("runtime", ["cri", "docker"])
def test_a_containers_file_is_named_for_its_pod_joined_and_read_once_despite_links(follow, tmp_path, runtime):
    folder = tmp_path / "pods" / "kube-system_kube-scheduler-cp1_0a1b" / "kube-scheduler"
    folder.mkdir(parents=True)
    now = stamp(time.time_ns())
    rows = {
        "cri": [f"{now} stderr P {klog('split ')}", f"{now} stderr F line ends here"],
        "docker": [
            json.dumps({"log": text, "stream": "stderr", "time": now}, separators=",:")
            for text in (klog("split "), "line ends here\n")
        ],
    }[runtime]
    (folder / "0.log").write_text(f"{rows[0]}\n")
    (tmp_path / "link.log").symlink_to(folder / "0.log")

    with follow("**/*.log") as following:
        following.wait_until_current()
        with (folder / "0.log").open("a") as file:
            file.write(f"{rows[1]}\n")
        following.wait_for_messages(["split line ends here"])

    assert following.wait_for(LogText).source == "kube-system/kube-scheduler-cp1"


def test_windows_line_ends_bad_bytes_and_an_endless_line_cost_nothing_else(follow, log):
    log.write_bytes(b"\xef\xbb\xbf" + klog("one\r\n").encode() + b"\xff" * 600_000 + f"\n{klog('two')}\n".encode())
    with follow() as following:
        wait_until(lambda: "two" in following.messages())

    assert following.parts(LogText)[0].text.startswith("I")
    assert following.messages()[0] == "one"


def test_only_the_end_of_a_long_history_is_read_and_no_old_rotation(follow, log, monkeypatch):
    monkeypatch.setattr(log_files, "_LONGEST_HISTORY", 100)
    append(old := Path(f"{log}.1"), "last week")
    os.utime(old, (0, time.time() - 7 * 86400))
    append(log, "x" * 200, "recent")
    with follow() as following:
        following.wait_for_messages(["recent"])


@pytest.mark.slow
def test_a_pattern_that_matches_nothing_is_a_fault_until_it_does(follow, log):
    with follow() as following:
        (fault,) = following.wait_for_heartbeat(lambda beat: beat.faults).faults
        assert "no readable file matches" in fault.detail
        append(log, "one")
        following.wait_until_current()


def test_positions_saved_by_the_first_release_are_understood(follow, log, tmp_path):
    shutil.copy(FIXTURES / "positions-1.json", tmp_path / "state" / "test+node.json")
    shutil.copy(FIXTURES / "positions-1.log", log)
    with follow() as following:
        following.wait_for_messages(["not yet delivered"])

    assert (following.wait_for(LogText).origin, following.wait_for(LogText).position) == ("5f1d0c2b9a7e4361", 1)


@pytest.mark.parametrize("saved", ['{"version": 2, "positions": 5}', '{"version": 1, "posi', ""])
def test_positions_that_cannot_be_used_are_named_and_reading_starts_over(follow, log, tmp_path, saved, caplog):
    (tmp_path / "state" / "test+node.json").write_text(saved)
    append(log, "one")
    with follow() as following:
        following.wait_for_messages(["one"])

    assert "test+node.json, so sources start from their beginning" in caplog.text


_HEADER = "I0304 10:00:01.000000 1 a.go:1] "
_ENTRIES = [
    [(f"{_HEADER}plain", False)],
    [(f"{_HEADER}in ", True), ("three ", True), ("pieces", False)],
    [(f"{_HEADER}value=<", False), ("\ta", False), ("\tsp", True), ("lit", False), (" >", False)],
    [(f"{_HEADER}two=<", False), ("\ta", False), (" > more=<", False), ("\tb", False), (" >", False)],
    [("panic: oh", False), ("\tmain.go:1", False)],
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_ENTRIES), min_size=1, max_size=6), st.sets(st.integers(0, 30)))
def test_entries_do_not_depend_on_where_the_reads_were_cut(entries, cuts):
    lines = [Line(0, text, 1772618401.0, is_logged=True, is_partial=more) for entry in entries for text, more in entry]
    whole, expected = as_log_text(lines, "log", "scheduler", None, Calendar(0))

    text, numbering, done = "", None, 0
    for cut in sorted({*cuts, len(lines)}):
        if count := whole_entries(lines[done:cut]):
            log, numbering = as_log_text(lines[done : done + count], "log", "scheduler", numbering, Calendar(0))
            text, done = text + log.text, done + count

    assert (text, numbering) == (whole.text, expected)
