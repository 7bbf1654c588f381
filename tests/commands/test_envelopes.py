"""One incident, delivered in every way, gives the same kinds, causes, subjects, states and times."""

import base64
import gzip
import json
import re
import shutil
import textwrap
from datetime import UTC, datetime, timedelta, timezone

import pytest
import yaml

from tests.commands.running import RECORDED, run

POD = "kube-scheduler-cp1"
REFUSALS = [
    f'I1225 10:41:5{n}.250000   11400 schedule_one.go:1055] "Unable to schedule pod; no fit; waiting" '
    f'pod="shop/web-7d9c8b6f54-x2x{n + 4}q" err="0/3 nodes are available: 3 node(s) didn\'t match Pod\'s node '
    'affinity/selector. preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."'
    for n in range(3)
]
RUNS = [(RECORDED / f"apiserver-outage-1.34/scheduler-run{run}.log").read_text().splitlines() for run in (1, 2)]
RUNS[1] += REFUSALS
LOG = [*RUNS[0], *RUNS[1]]
OTHERS_LOG = [
    "I1225 10:41:55.000000 1 leaderelection.go:297] failed to renew lease kube-system/kube-controller-manager: EOF",
    'E1225 10:41:55.000001 1 controllermanager.go:340] "leaderelection lost"',
]


def moment(line):
    return datetime.strptime(f"2024{line[1:21]}Z", "%Y%m%d %H:%M:%S.%f%z")


def stamp(line, zone=UTC):
    return moment(line).astimezone(zone).isoformat().replace("+00:00", "000Z")


def each(wrap, log=LOG):
    wrapped = (wrap(line) for line in log)
    return "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in wrapped)


def plain(log=LOG):
    return each(str, log)


def cri(log=LOG):
    return each(lambda line: f"{stamp(line)} stderr F {line}", log)


def timestamped(log=LOG):
    return each(lambda line: f"{stamp(line)} {line}", log)


def journal(month, unit="kube-scheduler[812]", log=LOG):
    return each(lambda line: f"{month} {moment(line):%d %H:%M:%S} cp1 {unit}: {line}", log)


def milliseconds(line):
    return int(moment(line).timestamp() * 1000)


def cloudwatch():
    events = [{"id": str(n), "timestamp": milliseconds(line), "message": line} for n, line in enumerate(LOG)]
    where = {"logGroup": "/aws/eks/prod/cluster", "logStream": "kube-scheduler-0a1b"}
    return json.dumps({"messageType": "DATA_MESSAGE", **where, "logEvents": events})


def cloud_logging(line):
    file, number, message = re.fullmatch(r".*? (\S+\.go):(\d+)\] (.*)", line).groups()
    labels = {"cluster_name": "prod", "component_name": "scheduler", "component_location": "europe-west1-b"}
    return {
        "logName": "projects/acme/logs/container.googleapis.com%2Fscheduler",
        "timestamp": stamp(line),
        "severity": {"I": "INFO", "W": "WARNING", "E": "ERROR"}[line[0]],
        "resource": {"type": "k8s_control_plane_component", "labels": labels},
        "sourceLocation": {"file": file, "line": number},
        "jsonPayload": {"message": message, "pid": "11"},
    }


def azure(line):
    where = "/SUBSCRIPTIONS/0/RESOURCEGROUPS/RG/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"
    uploaded = (moment(line) + timedelta(seconds=100)).isoformat()
    return {
        "time": uploaded,
        "category": "kube-scheduler",
        "resourceId": where,
        "properties": {"log": line, "pod": POD},
    }


def otlp(line):
    record = {"timeUnixNano": f"{milliseconds(line)}000000", "body": {"stringValue": line}}
    resource = {"attributes": [{"key": "k8s.pod.name", "value": {"stringValue": POD}}]}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}]}


def dumped(pod, container, log):
    marker = f"logs for container {container} of pod kube-system/{pod} ====\n"
    return f"==== START {marker}{plain(log)}==== END {marker}"


CONTAINER = {"pod_name": POD, "container_name": "kube-scheduler"}
ENVELOPES = {
    "journald": lambda: "-- Logs begin at Fri 2024-12-25 10:00:00 UTC. --\n" + journal("Dec"),
    "journald in French": lambda: journal("déc."),
    "journald in Japanese": lambda: journal("12月"),
    "journald, ISO": lambda: each(lambda line: f"{moment(line):%Y-%m-%dT%H:%M:%S%z} cp1 kube-scheduler[812]: {line}"),
    "journald, JSON": lambda: each(
        lambda line: {
            "__REALTIME_TIMESTAMP": f"{milliseconds(line)}000",
            "_HOSTNAME": "cp1",
            "SYSLOG_IDENTIFIER": "kube-scheduler",
            "MESSAGE": line,
        }
    ),
    "syslog with other units": lambda: journal("Dec") + journal("Dec", "kube-controller-manager[7]", OTHERS_LOG),
    "k3s": lambda: journal("Dec", "k3s[7]", [*LOG, *OTHERS_LOG]),
    "minikube logs": lambda: each(
        lambda line: f"* {line}",
        [
            "==> kube-proxy [3c4d] <==",
            *(x.replace(" 10:", " 09:") for x in RUNS[0]),
            "==> kube-scheduler [5e] <==",
            *LOG,
        ],
    ),
    "CRI": cri,
    "CRI, partial lines": lambda: each(lambda x: f"{stamp(x)} stderr P {x[:70]}\n{stamp(x)} stderr F {x[70:]}"),
    "CRI in another zone": lambda: each(lambda x: f"{stamp(x, timezone(timedelta(hours=9)))} stderr F {x}"),
    "Docker json-file": lambda: each(lambda line: {"log": f"{line}\n", "stream": "stderr", "time": stamp(line)}),
    "--timestamps": timestamped,
    "--prefix": lambda: each(lambda line: f"[pod/{POD}/kube-scheduler] {line}"),
    "--prefix --timestamps": lambda: each(lambda line: f"[pod/{POD}/kube-scheduler] {stamp(line)} {line}"),
    "stern": lambda: f"+ {POD} \u203a kube-scheduler\n" + each(lambda line: f"{POD} kube-scheduler {line}"),
    "stern in colour": lambda: each(lambda line: f"\x1b[92m{POD}\x1b[0m \x1b[32mkube-scheduler\x1b[0m {line}"),
    "colour without its escapes": lambda: each(lambda line: f"[31m{line}[0m"),
    "Markdown fence": lambda: f"Since this morning:\n\n```console\n$ kubectl logs {POD}\n{plain()}```\n\nAny ideas?\n",
    "Markdown quote": lambda: each(lambda line: f"> {line}"),
    "Markdown table": lambda: "| Message |\n|---|\n" + each(lambda line: f"| `{line}` |"),
    "indented": lambda: each(lambda line: f"    {line}"),
    "grep -n": lambda: "".join(f"{n}:{line}\n" for n, line in enumerate(LOG, 1)),
    "grep -Hn": lambda: "".join(f"logs/scheduler.log:{n}:{line}\n" for n, line in enumerate(LOG, 1)),
    "wrapped by a terminal": lambda: each(lambda line: "\n".join(re.findall(".{1,120}", line))),
    "wrapped by a mail program": lambda: each(lambda line: textwrap.fill(line, 78, break_long_words=False)),
    "line breaks lost": lambda: " ".join(LOG),
    "curly quotes": lambda: re.sub(r'"([^"\n]*)"', "\u201c\\1\u201d", plain()).replace("'", "\u2019"),
    "blank lines and prose": lambda: each(lambda line: f"{line}\n\nand then we saw this\n"),
    "newest first": lambda: plain(LOG[::-1]),
    "pasted twice": lambda: plain() * 2,
    "CRLF": lambda: plain().replace("\n", "\r\n"),
    "byte-order mark": lambda: plain().encode("utf-8-sig"),
    "PowerShell's UTF-16": lambda: plain().replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda: gzip.compress(plain().encode()),
    "Fluent Bit": lambda: each(lambda x: {"time": stamp(x), "_p": "F", "log": x, "kubernetes": CONTAINER}),
    "Vector": lambda: each(lambda line: {"timestamp": stamp(line), "message": line, "kubernetes": CONTAINER}),
    "OTLP JSON": lambda: each(otlp),
    "CloudWatch subscription": lambda: gzip.compress(cloudwatch().encode()),
    "CloudWatch through Lambda": lambda: json.dumps(
        {"awslogs": {"data": base64.b64encode(gzip.compress(cloudwatch().encode())).decode()}}
    ),
    "Cloud Logging": lambda: json.dumps([cloud_logging(line) for line in LOG[::-1]], indent=2),
    "AKS": lambda: json.dumps({"records": [azure(line) for line in LOG]}),
    "cluster-info dump": lambda: (
        '{\n"kind": "NodeList",\n"items": []\n}\n'
        + dumped("kube-controller-manager-cp1", "kube-controller-manager", OTHERS_LOG)
        + dumped(POD, "kube-scheduler", LOG)
    ),
}

DATED = re.compile("ISO|JSON|CRI|Docker|timestamps|Fluent|Vector|Cloud|AKS")

GATHERED = "must-gather.local.1/image/namespaces/openshift-kube-scheduler/pods/openshift-kube-scheduler-cp1"
BUNDLES = {
    "cluster-info dump": {
        f"kube-system/{POD}/logs.txt": dumped(POD, "kube-scheduler", LOG),
        "kube-system/kube-controller-manager-cp1/logs.txt": dumped("kube-controller-manager-cp1", "kcm", OTHERS_LOG),
        "nodes.json": '{"kind": "NodeList", "items": []}',
    },
    "must-gather": {
        f"{GATHERED}/kube-scheduler/kube-scheduler/logs/previous.log": timestamped(RUNS[0]),
        f"{GATHERED}/kube-scheduler/kube-scheduler/logs/current.log": timestamped(RUNS[1]),
        f"{GATHERED}/kube-scheduler/kube-scheduler/logs/current.insecure.log": timestamped(RUNS[1][:20]),
        f"{GATHERED}/kube-scheduler-cert-syncer/kube-scheduler-cert-syncer/logs/current.log": timestamped(RUNS[0]),
        "must-gather.local.1/timestamp": "2024-12-25 10:45:00",
    },
    "kind export logs": {
        f"cp1/pods/kube-system_{POD}_p1/kube-scheduler/0.log": cri(RUNS[0]),
        f"cp1/pods/kube-system_{POD}_p1/kube-scheduler/1.log": cri(RUNS[1]),
        f"cp1/containers/{POD}_kube-system_kube-scheduler-0a1b.log": cri(RUNS[1]),
        "cp1/pods/kube-system_kube-controller-manager-cp1_p2/kube-controller-manager/0.log": cri(OTHERS_LOG),
        "cp1/kubelet.log": journal("Dec", "kubelet[3]", OTHERS_LOG),
        "kind-version.txt": "kind v0.30.0",
    },
}


@pytest.fixture
def clean(paste):
    outcome = paste(plain(), "--year=2024", name="clean.log")
    assert outcome.names == [
        "apiserver_unreachable/refused",
        "failed_scheduling/node_selector",
        "leader_election/lease_lost",
        "leader_election/no_leader",
        "rbac_denied/startup_race",
    ]
    return outcome


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_an_envelope_changes_nothing(paste, clean, envelope):
    # An envelope that has a date overrules the option.
    year = 2020 if DATED.search(envelope) else 2024
    assert paste(ENVELOPES[envelope](), f"--year={year}").essentials == clean.essentials


@pytest.mark.parametrize("archive", [None, "zip", "tar", "gztar"])
@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_bundle_changes_nothing_and_counts_each_line_once(tmp_path, clean, bundle, archive):
    folder = tmp_path / "bundle"
    for name, text in BUNDLES[bundle].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    path = shutil.make_archive(folder, archive, folder) if archive else folder
    outcome = run("diagnose", path, "--format=json", "--year=2024")
    assert outcome.essentials == clean.essentials
    assert f" {len(LOG)} log lines" in outcome.err


EVENTS = json.loads((RECORDED / "missing-label-fixed-1.34/events.json").read_text())["items"]
OBJECT_FORMS = {
    "concatenated JSON": lambda: "".join(json.dumps(event, indent=4) + "\n" for event in EVENTS),
    "JSON Lines": lambda: each(dict, EVENTS),
    "a watch": lambda: each(lambda event: {"type": "ADDED", "object": event}, EVENTS),
    "a bare array, newest first": lambda: json.dumps(EVENTS[::-1]),
    "a YAML list": lambda: yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": EVENTS}),
    "YAML documents": lambda: yaml.safe_dump_all(EVENTS),
    "YAML in a report": lambda: f"The events:\n```yaml\n{yaml.safe_dump_all(EVENTS)}```\nThanks.\n",
    "UTF-16": lambda: json.dumps({"items": EVENTS}, indent=4).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", OBJECT_FORMS)
def test_the_form_of_objects_changes_nothing(paste, form):
    listed = paste(json.dumps({"kind": "EventList", "items": EVENTS}))
    assert listed.only()["state"] == "resolved"
    assert paste(OBJECT_FORMS[form]()).essentials == listed.essentials


@pytest.mark.parametrize("number", [r"\1.0", r'"\1"'])
def test_whole_numbers_as_protobuf_leaves_them(paste, number):
    leases = (RECORDED / "ha-crash-1.34/leases.jsonl").read_text()
    assert paste(re.sub(r'(?<=":)(\d+)(?=[,}])', number, leases)).essentials == paste(leases).essentials != []
