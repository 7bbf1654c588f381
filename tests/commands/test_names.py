"""A name that a user chose never changes a verdict, even if it is one of the words that schedwatch looks for."""

import json
import random
import re

import pytest

from connectors.sources.bundles import is_relevant
from pipeline.kinds.registry import CATALOG
from pipeline.parse.verdicts import parse_verdict
from tests.commands.running import RECORDED, inputs_of, run

WORDS = """
    guard vanguard operator controller manager installer pruner recovery admission cert-syncer wait-for descheduler
    scheduler kube-scheduler volcano yunikorn collector gang podgroup pod-group coscheduling minavailable extender
    resourceclaim dynamicresources anti-affinity nodenotready nodeunschedulable hostname maxvolumecount readwriteoncepod
    podfitshostports volumebinding forbidden unauthorized timeout panic fatal preemption kubelet etcd karpenter
    monitoring cordoned
"""
KEYWORDS = sorted({*WORDS.split(), *(name.replace("_", "-") for name in CATALOG.kinds)})

# Each NAME is chosen by a user.
MESSAGES = {
    '0/3 nodes are available: persistentvolumeclaim "NAME" not found.': "volume_missing",
    '0/3 nodes are available: persistentvolumeclaim "NAME" is being deleted.': "volume_missing",
    'persistentvolumeclaim "NAME" bound to non-existent persistentvolume "NAME"': "volume_missing",
    "PVC NAME/NAME was not created for pod NAME/NAME (pod is not owner)": "volume_missing",
    'storageclass.storage.k8s.io "NAME" not found': "volume_missing",
    'waiting for ephemeral volume controller to create the persistentvolumeclaim "NAME"': "volume_unbound",
    'VolumeBindingMode not set for StorageClass "NAME"': "volume_unbound",
    "0/3 nodes are available: 3 node(s) had untolerated taint {NAME: NAME}.": "taint",
    "0/3 nodes are available: 3 Insufficient example.com/NAME.": "insufficient_resources",
    "0/3 nodes are available: request NAME: device class NAME does not exist.": "resource_claim",
    '0/3 nodes are available: pod "NAME/NAME": ResourceClaim not created yet.': "resource_claim",
    'Post "http://NAME.NAME.svc/filter": dial tcp 192.0.2.1:80: connect: connection refused': "extender",
    'Post "https://NAME/api/v1/namespaces/NAME/pods/NAME/binding": EOF': "bind_failed",
    'running Bind plugin "DefaultBinder": admission webhook "NAME.example.com" denied the request': "bind_failed",
    '0/3 nodes are available: 3 no seat in pool "NAME".': "other",
    "0/3 nodes are available: 3 no seat on node NAME.": "other",
}


@pytest.mark.parametrize("message", MESSAGES)
def test_no_name_in_a_reason_changes_its_cause(message):
    names = [form.format(word) for word in KEYWORDS for form in ("{}", "{}-data-0", "my-{}", "{}1")]
    causes = {name: parse_verdict(message.replace("NAME", name)).cause for name in names}
    assert {name: cause for name, cause in causes.items() if cause != MESSAGES[message]} == {}


def verdicts(*paths):
    found = run("diagnose", *paths, "--format=json", "--year=2026").diagnoses
    kinds = {each["id"]: each["kind"] for each in found}
    keys = ("kind", "cause", "state", "peak_severity", "alerting", "confidence")
    return sorted(str([*(each[key] for key in keys), kinds.get(each["caused_by"])]) for each in found)


def chosen_names(paths):
    """Of the nodes, namespaces, workloads and claims in a recording."""
    names = {"cp-1"}
    for item in (item for path in paths if path.suffix == ".json" for item in json.loads(path.read_text())["items"]):
        metadata = item["metadata"]
        if item["kind"] in ("Node", "Deployment", "StatefulSet", "PersistentVolumeClaim", "Pod"):
            names |= {metadata.get("namespace", "cp-1"), metadata["name"].split("-")[0]}
            names |= {metadata["name"]} if item["kind"] == "Node" else set()
    return sorted(names - {"node", "default", "kube-system", "data", "worker"})


CASES = [
    "apiserver-outage-1.34",
    "bad-token-1.34",
    "missing-permission-lease-1.34",
    "ha-crash-1.34",
    "no-leader-1.34",
    "missing-label-1.34",
    "zone-lost-1.34",
    "preempting-1.34",
    "silent-waits-1.34",
]


@pytest.mark.parametrize("case", CASES)
def test_renaming_nodes_pods_claims_namespaces_and_files_changes_no_verdict(case, tmp_path):
    paths = inputs_of(case)
    wanted, names, rng = verdicts(*paths), chosen_names(paths), random.Random(case)
    assert wanted
    for attempt in range(4):
        (folder := tmp_path / str(attempt)).mkdir()
        new_names = dict(zip(names, rng.sample(KEYWORDS, len(names)), strict=True))
        old_name = re.compile(rf"(?<![\w.-])({'|'.join(sorted(names, key=len, reverse=True))})(?![a-z0-9.])")
        for path, word in zip(paths, rng.sample(KEYWORDS, len(paths)), strict=True):
            text = old_name.sub(lambda found, to=new_names: to[found[1]], path.read_text())
            (folder / f"{word} 1{path.suffix}").write_text(text)
        assert verdicts(*sorted(folder.iterdir())) == wanted, new_names


@pytest.mark.parametrize("word", KEYWORDS)
def test_a_schedulers_log_is_read_whatever_its_node_and_its_file_are_called(word, tmp_path):
    log = (RECORDED / "apiserver-outage-1.34/scheduler-run1.log").read_text().splitlines(keepends=True)
    plain, named, prefixed = tmp_path / "plain.log", tmp_path / f"{word} 1.log", tmp_path / "prefixed.log"
    plain.write_text("".join(log))
    named.write_text("".join(log))
    prefixed.write_text("".join(f"[pod/kube-scheduler-{word}-1/kube-scheduler] {line}" for line in log))
    assert verdicts(named) == verdicts(prefixed) == verdicts(plain) != []


@pytest.mark.parametrize("word", KEYWORDS)
def test_a_bundle_is_searched_alike_whatever_its_nodes_and_namespaces_are_called(word):
    assert is_relevant(f"dump/{word}/events.json", bool)
    assert is_relevant(f"gather/namespaces/{word}/core/events.yaml", bool)
    assert is_relevant(f"dump/kube-system/kube-scheduler-{word}-1/logs.txt", bool)
    assert not is_relevant(f"dump/kube-system/kube-apiserver-{word}-1/logs.txt", bool)
