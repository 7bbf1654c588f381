"""Release 0.2.0 wrote each folder of version_1 in the middle of a seeded mix of faults, and then ran on to the end.

`firing.json` has what it had firing at those two times. tests/stream/stored has samples of the other kinds.
"""

import gzip
import json
from pathlib import Path

import pytest

from pipeline.model import wire
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.stream.snapshot import decode_snapshot
from pipeline.stream.stages import Clusters

POLICY = FleetPolicy(Policy(autoscaler_hold=120, batch_hold=400, alert_limit=100))


def firing(diagnoses):
    return {
        each.id: [each.revision, each.kind, each.cause, each.severity, each.alerting]
        for each in diagnoses
        if each.state == "firing"
    }


@pytest.mark.parametrize("sample", sorted(Path(__file__).with_name("version_1").iterdir()), ids=lambda path: path.name)
def test_what_was_firing_goes_on_under_its_id_and_ends_as_it_would_have(sample):
    released = json.loads((sample / "firing.json").read_text())
    stage = Clusters(POLICY, decode_snapshot((sample / "clusters.snapshot").read_bytes(), Clusters.state_type).state)
    latest = {each.id: each for each in stage.standing().diagnoses}
    assert firing(latest.values()) == released["before"]
    for value in gzip.decompress((sample / "telemetry-after.jsonl.gz").read_bytes()).splitlines():
        for each in stage.apply(wire.decode_telemetry(value)).diagnoses:
            assert each.id not in latest or each.revision > latest[each.id].revision
            latest[each.id] = each
    still = {id_: rest for id_, (_, *rest) in firing(latest.values()).items() if id_ in released["before"]}
    assert still == {id_: rest for id_, (_, *rest) in released["after"].items() if id_ in released["before"]}
