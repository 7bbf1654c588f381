"""The outages in saved input."""

from collections.abc import Iterator

from pipeline.model.records import NodeOutages, OutageCheck
from pipeline.model.times import UNDATED_NOW
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.placement.outages.waits import OutageMatcher, refused_by_workload, with_stranded_pods
from pipeline.placement.snapshot import Snapshot


def saved_outages(nodes: NodeTracker, cluster: Snapshot, pods: list[Waiting]) -> Iterator[NodeOutages | OutageCheck]:
    if not (outages := nodes.outages()):
        return
    times = [*(outage.since for outage in outages), *(each.since for each in pods)]
    time = min(filter(None, times), default=UNDATED_NOW)
    described = [with_stranded_pods(nodes.describe(outage), outage, cluster) for outage in outages]
    yield NodeOutages(source="nodes", time=time, nodes_total=len(nodes), outages=described)
    matcher = OutageMatcher(cluster, outages)
    for workload, revisions in refused_by_workload(pods).items():
        if key := matcher.outage_of(revisions):
            yield OutageCheck(source="nodes", time=revisions[0].since, workload=workload, outage=key)
