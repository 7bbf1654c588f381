"""`diagnose` as a command: its exit status, its messages, its report and its settings."""

import gzip
import json
import shutil
import subprocess
import sys

import pytest

from tests.commands.running import RECORDED, inputs_of, run
from tests.simulation import lines
from tests.simulation.cluster import START

OUTAGE = inputs_of("apiserver-outage-1.34")
NO_PERMISSION = inputs_of("missing-permission-informer-1.34")
NO_LABEL = inputs_of("missing-label-1.34")
KUBELET_LOG = lines.klog(START, 'kubelet.go:2412] "SyncLoop ADD" source="api" pods=["shop/web"]') * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \n\r\n", "is empty"),
        (bytes(range(256)) * 40 + bytes(range(9)) * 400, "is binary"),
        (b"\x89PNG\r\n\x1a\n" + b"\0\1\xff\xfe" * 500, "is binary"),
        (b"Shopping list\n- eggs\n- milk\n", "holds no scheduler log"),
        (b'{"name": "left-pad", "version": "1.3.0"}', "holds no scheduler log"),
        (b'127.0.0.1 - - [02/Mar/2026:08:00:00 +0000] "GET / HTTP/1.1" 200 612\n', "holds no scheduler log"),
        (KUBELET_LOG.encode(), "another Kubernetes component's log"),
        (b'{"kind": "EventList", "items": [{"reason": "Fail', "not valid JSON"),
        (gzip.compress(KUBELET_LOG.encode(), mtime=0)[:30], "is damaged"),
    ],
)
def test_input_that_cannot_be_understood_gets_one_line_that_names_the_cause(paste, content, cause):
    outcome = paste(content)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "pasted.txt" in outcome.err
    assert cause in outcome.err


def test_a_missing_file_is_named_and_the_others_are_still_diagnosed(tmp_path):
    missing = tmp_path / "absent.log"
    assert run("diagnose", missing).err == f"schedwatch: {missing}: no such file or directory\n"
    outcome = run("diagnose", missing, *NO_PERMISSION)
    assert outcome.status == 2
    assert "missing_permission" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give one input"),
        (["a.log", "--live"], "give one input"),
        (["a.log", "--context=prod"], "go with --live"),
        (["a.log", "--tz=Mars/Olympus"], "unknown time zone"),
        (["a.log", "--label=team"], "expected KEY=VALUE"),
        (["a.log", "--alertmanager=ftp://127.0.0.1"], "ftp://127.0.0.1"),
        (["--since=2h"], "name the cluster"),
        (["--since=yesterday", "--cluster=a"], "is no time"),
        (["--since=1h", "--until=2h", "--cluster=a"], "must be before"),
    ],
)
def test_wrong_usage_is_one_line(arguments, message):
    outcome = run("diagnose", *arguments)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def test_one_bad_record_among_good_ones_is_reported_and_costs_nothing_else(paste):
    events = json.loads((RECORDED / "burst-1.34/events.json").read_text())["items"]
    good = [json.dumps(event) for event in events]
    damaged = paste("\n".join([*good[:5], good[5][:80], *good[5:]]))
    assert damaged.essentials == paste("\n".join(good)).essentials != []
    assert "pasted.txt:6: skipped: not valid JSON" in damaged.err
    assert "skipped 1 unreadable record" in damaged.err


def test_a_list_that_is_cut_off_gives_up_its_whole_items(paste):
    text = json.dumps(json.loads((RECORDED / "burst-1.34/events.json").read_text()), indent=4)
    outcome = paste(text[: len(text) // 2])
    assert 100 < outcome.only()["facts"]["pod_count"] < 300
    assert "skipped 1 unreadable record" in outcome.err


def test_standard_input_reads_like_a_file():
    log = next(path for path in NO_PERMISSION if path.suffix == ".log")
    piped = run("diagnose", "-", "--format=json", stdin=log.read_bytes())
    assert piped.essentials == run("diagnose", log, "--format=json").essentials != []


@pytest.mark.parametrize(
    ("inputs", "level", "status"),
    [(NO_LABEL, "warning", 1), (NO_LABEL, "critical", 0), (NO_PERMISSION, "critical", 1), (OUTAGE, "info", 0)],
)
def test_fail_on_counts_only_what_is_firing_and_that_severe(inputs, level, status):
    assert run("diagnose", *inputs, "--fail-on", level).status == status


def test_the_report_leads_with_the_root_cause_and_ends_with_what_was_read():
    report = run("diagnose", *OUTAGE).out
    order = ["apiserver_unreachable/refused", "What followed", "lease_lost", "no_leader", "Evidence", "Read "]
    assert [report.index(text) for text in order] == sorted(report.index(text) for text in order)


def test_errors_that_no_detector_knew_are_shown_in_place_of_an_all_clear(tmp_path):
    unknown = (lines.klog(START + n, f'plugin.go:7] "Quota sync failed" attempt={n}', "E") for n in range(3))
    (tmp_path / "a.log").write_text(lines.klog(START, lines.ACQUIRED) + "".join(unknown))
    outcome = run("diagnose", tmp_path / "a.log")
    assert outcome.status == 0
    assert outcome.out.startswith("Found no known problem.\nRead 4 lines in 1 file")
    assert '3  plugin.go] "Quota sync failed" attempt=#' in outcome.out


@pytest.mark.parametrize("output", ["text", "json", "markdown", "html"])
def test_terminal_escapes_never_get_through(tmp_path, output):
    nasty = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold]"
    event = {"kind": "Event", "reason": "FailedScheduling", "message": f"0/1 nodes are available: 1 {nasty}odd."}
    path = tmp_path / "\x1b[31m.json"
    path.write_text(json.dumps(event | {"involvedObject": {"kind": "Pod", "name": f"web{nasty}"}}))
    outcome = run("diagnose", path, f"--format={output}")
    assert "odd" in outcome.out
    assert not set("\x1b\x07\x9b\u202e") & set(outcome.out + outcome.err)


def test_a_token_in_saved_input_is_masked(paste):
    token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzY2hlZHVsZXIifQ.c2lnbmF0dXJl"
    outcome = paste(lines.klog(START, f"server.go:1] panic: bad token {token}", "E"))
    assert "bad token [masked]" in outcome.only()["summary"]
    assert token not in outcome.out


def test_a_flag_wins_over_a_variable_which_wins_over_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.yaml"
    config.write_text("cluster: from-file\nlabels: {env: prod}\n")

    def named(*flags):
        found = run("diagnose", *NO_LABEL, "--format=json", "--config", config, *flags).only()
        return found["cluster"], found["labels"]

    assert named() == ("from-file", {"env": "prod"})
    monkeypatch.setenv("SCHEDWATCH_CLUSTER", "from-variable")
    assert named()[0] == "from-variable"
    assert named("--cluster=from-flag")[0] == "from-flag"
    monkeypatch.setenv("SCHEDWATCH_THRESHOLDS_IGNORE_NAMESPACES", "ci,ingress-*")
    assert run("diagnose", *NO_LABEL, "--format=json").diagnoses == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clustre: a", "unknown field `clustre`"),
        ("thresholds: {pending_hold: soon}", "thresholds.pending_hold"),
        ("clusters: {a: {pendinghold: 1}}", "of the cluster a"),
        ("- a", "expected a mapping"),
        ("a: 1\npassword: hunter2: x", "settings.yaml:2: not valid YAML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "settings.yaml").write_text(text)
    outcome = run("diagnose", *NO_LABEL, "--config", tmp_path / "settings.yaml")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    assert "hunter2" not in outcome.err


def test_fleet_takes_each_folder_or_archive_as_a_cluster(tmp_path):
    for name, case in [*((name, "missing-permission-informer-1.34") for name in "abc"), ("old", "cold-start-1.25")]:
        shutil.copytree(RECORDED / case, tmp_path / name)
    shutil.make_archive(tmp_path / "c", "gztar", tmp_path / "c")
    shutil.rmtree(tmp_path / "c")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("call back")
    outcome = run("diagnose", "--fleet", tmp_path, "--format=json")
    incident = outcome.only("fleet_incident")
    assert incident["facts"]["clusters"] == ["a", "b", "c"]
    assert incident["facts"]["common"] == {"scheduler_version": "v1.34.3"}
    assert "notes.txt" in outcome.err
    assert "empty: holds no scheduler log" in outcome.err
    report = run("diagnose", "--fleet", tmp_path).out
    assert report.startswith("CRITICAL  fleet  fleet_incident/rbac_denied")
    assert "1 problem needs attention" in report


def test_diagnose_loads_none_of_the_heavy_libraries():
    script = "import sys, schedwatch.cli; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "schedwatch.cli" in loaded
    assert not loaded & {"faust", "aiokafka", "aiohttp", "kubernetes_asyncio", "opentelemetry", "jinja2", "asyncio"}
