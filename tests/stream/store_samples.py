"""Writes a sample of every stored format to tests/stream/stored/NAME: `python -m tests.stream.store_samples NAME`.

Run it for a release that changes a format. The folder of a release that has shipped is never changed or removed.
"""

import sys
import zlib
from contextlib import chdir, closing
from pathlib import Path

import msgspec

from connectors.journal import Contents, Journal, Revision
from connectors.kafka.snapshots import manifest_of
from connectors.sources.live.positions import EventsPosition, NodesPosition
from connectors.sources.relay.roster import StoredRoster
from pipeline.model import records, wire
from pipeline.model.diagnosis import Fix
from pipeline.model.policy import FleetPolicy
from pipeline.model.workloads import Workload
from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.outages.absence import Absence
from pipeline.placement.outages.memory import RememberedNode
from pipeline.stream.snapshot import StateSnapshot, encode_snapshot
from pipeline.stream.stages import Clusters, Fleet
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import RECORDED

STORED = Path(__file__).with_name("stored")
# Between them, these give most detectors something to remember.
_CASES = ("bad-token-1.34", "invalid-config-field-1.34", "no-leader-1.34", "missing-permission-lease-1.34")


def _positions():
    node = CandidateNode("b1", {"disk": "ssd"}, (Taint("gpu", "", "NoSchedule"),), False, {"cpu": 4000})
    lost = RememberedNode(
        node, START, Absence("removed", START, "It was deleted"), "a", START, [(node.taints[0], START)]
    )
    nodes = NodesPosition(START, zlib.compress(msgspec.json.encode([lost])))
    return {"east": {"events": EventsPosition("7", START), "nodes": nodes}}


def _rare_parts():
    where = {"source": "api", "namespace": "shop", "name": "web"}
    fault = records.SourceFault("pods", "unreachable", START, "no answer", "timeout")
    stranded = [records.StrandedPod("shop", "db-0", "worker", START)]
    changes = [records.RecentChange("A taint was added", START, "kubectl-taint")]
    block = records.PoolBlock(key="a", cause="tainted", node_count=1, nodes=["n1"], changes=changes)
    outage = records.NodeOutage(
        key="a", cause="not_ready", since=START, node_count=1, nodes=["worker"], stranded_count=1, stranded=stranded
    )
    return [
        records.Node(
            source="api", name="worker", labels={"disk": "ssd"}, taints=["gpu=true:NoSchedule"], cordoned=True
        ),
        records.Role(**where, rules=[records.Rule(("get",), ("",), ("pods",), ("web",))]),
        records.Binding(**where, role="web", users=["system:kube-scheduler"]),
        records.IntendedConfig(source="file", document={"kind": "KubeSchedulerConfiguration", "parallelism": 8}),
        records.Namespace(source="api", name="kube-system", labels={"team": "core"}, maintenance_until=START + 60),
        records.Explained(**where, time=START, workload="web", fit="never", summary="Too big.", fixes=[Fix("Shrink.")]),
        records.AccessReview(**where, time=START, user="u", verb="list", group="", resource="pods", allowed=False),
        records.Heartbeat(time=START, faults=[fault], catching_up=True, pending={"web": 1}, pending_is_partial=True),
        records.Heartbeat(time=START, scheduler_logs=["kube-system/kube-scheduler-0"], pause=5),
        records.Claim(**where, time=START, state="pending", storage_class="fast", provisioner="disk.example.com"),
        records.Condition(**where, kind="Workload", time=START, state="failing", reason="Pending", queue="research"),
        records.Listing(source="workloads", kind="Workload", time=START, keys=["shop/web"]),
        records.PodListing(source="dump", time=START, namespaces=["shop"], workloads=["ml/train"]),
        records.WorkloadStatus(**where, kind="Deployment", desired=6, available=5, is_updating=True),
        records.NodeOutages(source="nodes", time=START, nodes_total=6, outages=[outage], checks_follow=True),
        records.OutageCheck(source="nodes", time=START, workload=Workload("shop", "web", "Deployment"), outage="a"),
        records.PoolBlocks(source="nodes", time=START, blocks=[block], pools=["general"], checks_follow=True),
        records.PoolCheck(source="nodes", time=START, workload=Workload("shop", "web"), block="a", joining="n2"),
        records.AutoscalerStatus(source="api", groups=[records.NodeGroup("general", True, START)]),
        records.WorkloadListing(source="deployments", kind="Deployment", unsettled=["shop/web"], settled=["shop/api"]),
        records.Margin(
            source="nodes",
            time=START,
            valid_until=START + 60,
            trials=[records.LossTrial("zone", "a", False, 3, 1, ["shop/web"], 2)],
            pools=[records.PoolUse("general", 3, 0.8, 0.5)],
        ),
        records.SavedAt(source="nodes", time=START),
        records.ControllerLease(
            source="api", name="cluster-autoscaler", duration=15, renewed=START, overdue_since=START
        ),
        records.Expected(),
        records.EndOfInput(),
    ]


def incident():
    """The telemetry until the middle of faults on three clusters, and then until all of them are over."""
    clusters = [Cluster(name, labels={"region": "eu"}) for name in ("east", "west", "north")]
    for cluster in clusters:
        cluster.at(10, lambda c: c.after(150, c.make_room, c.submit("web", 2, lines.NO_MATCH)), cluster)
    clusters[0].at(60, clusters[0].interrupt_api_server, 60)

    def run(seconds):
        return [
            message
            for time in range(int(START) + seconds.start, int(START) + seconds.stop, seconds.step)
            for message in (wire.Tick(float(time)), *(cluster.run_until(float(time)) for cluster in clusters))
        ]

    return run(range(0, 100, 10)), run(range(100, 260, 10))


def through(clusters, fleet, telemetry):
    """What both stages put out: the diagnoses, and the records of the fleet topic."""
    diagnoses, fleet_records = [], []
    for message in telemetry:
        output = clusters.apply(message)
        items = [message] * isinstance(message, wire.Tick) + output.for_fleet
        diagnoses += output.diagnoses + [each for item in items for each in fleet.apply(item).diagnoses]
        fleet_records += output.for_fleet
    return diagnoses, fleet_records


def main(name):
    (folder := STORED / name).mkdir(parents=True, exist_ok=True)
    clusters, fleet = Clusters(FleetPolicy(), None), Fleet(FleetPolicy(), None)
    before, after = incident()
    rare = records.Record(cluster="rare", parts=_rare_parts())
    # Evidence names its file as it was given, so no absolute path is.
    with chdir(RECORDED):
        saved = [record for case in _CASES for record in SavedInput([case], Settings(), case).records()]
    diagnoses, fleet_records = through(clusters, fleet, [*saved, rare, *before])
    snapshot = encode_snapshot(StateSnapshot(7, clusters.state))
    (folder / "clusters.snapshot").write_bytes(snapshot)
    (folder / "fleet.snapshot").write_bytes(encode_snapshot(StateSnapshot(7, fleet.state)))
    for file, values in {
        "telemetry-before": map(wire.encode_telemetry, [rare, *before]),
        "telemetry-after": map(wire.encode_telemetry, after),
        "diagnoses": map(wire.encode_diagnosis, {each.id: each for each in diagnoses}.values()),
        "fleet": map(wire.encode_fleet, fleet_records),
        "manifest": [manifest_of(snapshot)],
        "roster": [wire.encode("roster", StoredRoster(["east", "west"]))],
    }.items():
        (folder / f"{file}.jsonl").write_bytes(b"".join(value + b"\n" for value in values))
    (folder / "watch.db").unlink(missing_ok=True)
    with closing(Journal(folder / "watch.db")) as journal:
        revisions = [Revision(*each) for each in enumerate({each.id: each for each in diagnoses}.values(), 1)]
        journal.write(Contents(clusters.state, fleet.state, _positions(), revisions, {"webhook": 3}, len(revisions)))


if __name__ == "__main__":
    main(sys.argv[1])
