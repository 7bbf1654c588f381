"""The real kubectl's text gives the alerts that its JSON and its YAML give. TEST_TEXT_CLUSTERS is how many clusters."""

import os
from collections import Counter

import pytest

from tests.commands.running import run
from tests.services.real_cluster import RealCluster
from tests.system.cluster.random_site import Site

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(3600)]

FIRST_SEED = int(os.environ.get("TEST_FIRST_SEED", "0"))
CLUSTERS = int(os.environ.get("TEST_TEXT_CLUSTERS", "12"))
# Its finalizers would only delay the clearing.
FLAGS = ["--disable-admission-plugins=StorageObjectInUseProtection"]


def alerts(config, *paths):
    found = [
        each for each in run("diagnose", *paths, "--format=json", f"--config={config}").diagnoses if each["alerting"]
    ]
    for each in found:
        # The text does not show the name of a pod's scheduler, and has to say so.
        if each["cause"] == "unknown_scheduler" and (each["scheduler"] or "does not show" in each["summary"]):
            each["subject"] = {}
    return sorted((each["kind"], each["cause"], *map(str, each["subject"].values())) for each in found)


def save(site, folder):
    (folder / "files").mkdir(parents=True)
    printed = site.printed()
    for number, text in enumerate(printed.values()):
        (folder / "files" / f"{number}.txt").write_text(text)
    (folder / "paste.txt").write_text("".join(f"me@desk:~$ {command}\n{text}" for command, text in printed.items()))
    for output in ("json", "yaml"):
        (folder / f"all.{output}").write_text(site.dumped(output))


def test_text_gives_the_alerts_that_json_gives(tmp_path):
    config, differences, tally = tmp_path / "config.yaml", [], Counter()
    config.write_text("thresholds: {pending_hold: 8}")
    with RealCluster(tmp_path, node_grace_seconds=6, apiserver_flags=FLAGS) as cluster:
        site = Site(cluster)
        for seed in range(FIRST_SEED, FIRST_SEED + CLUSTERS):
            fault = site.play(seed)
            save(site, folder := tmp_path / str(seed))
            site.clear()
            expected, *others = (
                alerts(config, folder / name) for name in ("all.json", "all.yaml", "files", "paste.txt")
            )
            tally[fault] += 1
            if len(expected) != bool(fault) or any(each != expected for each in others):
                differences.append(f"{seed} {fault}: {expected}, but {others}")
                print(differences[-1], flush=True)
    print(dict(tally))
    assert differences == []
