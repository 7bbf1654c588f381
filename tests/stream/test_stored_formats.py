"""This release reads what every release has stored. tests/stream/store_samples.py adds a release's samples."""

import json
import shutil
import zlib
from contextlib import closing
from typing import get_args

import msgspec
import pytest

from connectors.journal import Journal
from connectors.kafka.snapshots import assemble
from connectors.sources.relay.roster import StoredRoster
from pipeline.engine import LocalEngine
from pipeline.model import wire
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Part, Record
from pipeline.placement.outages.memory import RememberedNode
from pipeline.stream.snapshot import StateSnapshot, decode_snapshot, encode_snapshot
from pipeline.stream.stages import Clusters, Fleet
from tests.stream.harness import RECORDED, records_of
from tests.stream.store_samples import STORED, incident, through

RELEASES = sorted(STORED.iterdir())
for_each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def values(release, name):
    return (release / f"{name}.jsonl").read_bytes().splitlines()


def restored(stage, data):
    return stage(FleetPolicy(), decode_snapshot(data, stage.state_type).state)


def holds(new, old):
    """Whether all that was stored is still there. Unknown fields are ignored, so a renamed one would go unnoticed."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@for_each_release
@pytest.mark.parametrize(
    ("name", "decode", "encode"),
    [
        ("telemetry-before", wire.decode_telemetry, wire.encode_telemetry),
        ("diagnoses", wire.decode_diagnosis, wire.encode_diagnosis),
        ("fleet", wire.decode_fleet, wire.encode_fleet),
        ("roster", lambda data: wire.decode(data, "roster", StoredRoster), lambda body: wire.encode("roster", body)),
    ],
    ids=["telemetry", "diagnoses", "fleet", "roster"],
)
def test_records_are_read_with_every_field(release, name, decode, encode):
    assert values(release, name)
    for value in values(release, name):
        assert holds(json.loads(encode(decode(value)))["body"], json.loads(value)["body"]), value


@pytest.mark.parametrize("path", sorted(STORED.glob("*/watch.db")), ids=lambda path: path.parent.name)
def test_the_state_of_watch_opens_whole(path, tmp_path):
    with closing(Journal(shutil.copy(path, tmp_path))) as journal:
        kept = journal.read()
    diagnoses = list(map(wire.decode_diagnosis, values(path.parent, "diagnoses")))
    assert ([each.diagnosis for each in kept.revisions], kept.delivered) == (diagnoses, {"webhook": 3})
    engine = LocalEngine(FleetPolicy(), kept.clusters, kept.fleet)
    firing = {each.id for each in diagnoses if each.state == "firing" and each.kind != "watchdog"}
    assert {each.id for each in engine.open_diagnoses()} == firing
    assert [sum(each.waiting.values()) for each in engine.wait_samples() if each.cluster == "west"] == [2]
    nodes = zlib.decompress(kept.positions["east"]["nodes"].packed)
    assert holds(
        json.loads(msgspec.json.encode(msgspec.json.decode(nodes, type=list[RememberedNode]))), json.loads(nodes)
    )


def test_every_type_of_part_has_a_sample():
    messages = [wire.decode_telemetry(value) for release in RELEASES for value in values(release, "telemetry-before")]
    assert {type(part) for each in messages if isinstance(each, Record) for part in each.parts} == set(get_args(Part))


@for_each_release
def test_an_incident_that_was_open_in_the_snapshots_ends_under_the_same_ids(release):
    [manifest] = values(release, "manifest")
    clusters = restored(Clusters, assemble("a", manifest, {"a/0": (release / "clusters.snapshot").read_bytes()}))
    fleet = restored(Fleet, (release / "fleet.snapshot").read_bytes())
    firing = [each for each in map(wire.decode_diagnosis, values(release, "diagnoses")) if each.state == "firing"]
    still_open = clusters.standing().diagnoses + fleet.standing().diagnoses
    assert {each.id for each in still_open} == {each.id for each in firing if each.kind != "watchdog"}

    later, _ = through(clusters, fleet, map(wire.decode_telemetry, values(release, "telemetry-after")))
    last = {each.id: each for each in later}
    live = [each for each in firing if each.cluster in ("east", "west", "north") or each.kind == "fleet_incident"]
    assert {"fleet_incident", "failed_scheduling", "apiserver_unreachable"} <= {each.kind for each in live}
    assert all(last[each.id].state == "resolved" and last[each.id].revision > each.revision for each in live)


@pytest.mark.parametrize(
    "case", [None, *(path.name for path in sorted(RECORDED.glob("*-1.34")) if "per-node" not in path.name)]
)
def test_a_restart_after_every_record_changes_no_output(case):
    if case:
        parts = [part for record in records_of(case, "prod") for part in record.parts]
        size = len(parts) // 10 + 1
        telemetry = [Record(cluster="prod", parts=parts[at : at + size]) for at in range(0, len(parts), size)]
    else:
        telemetry = [message for half in incident() for message in half]
    encoded = list(map(wire.encode_telemetry, telemetry))
    expected, _ = through(
        Clusters(FleetPolicy(), None), Fleet(FleetPolicy(), None), map(wire.decode_telemetry, encoded)
    )

    stages, found = (Clusters(FleetPolicy(), None), Fleet(FleetPolicy(), None)), []
    for value in encoded:
        found += through(*stages, [wire.decode_telemetry(value)])[0]
        stages = [restored(type(stage), encode_snapshot(StateSnapshot(0, stage.state))) for stage in stages]
    assert list(map(wire.encode_diagnosis, found)) == list(map(wire.encode_diagnosis, expected))
