"""The outages that were over when the input was saved, from the events of their nodes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.records import NodeOutage, NodeOutages, OutageCheck
from pipeline.model.times import is_dated, later_of
from pipeline.model.workloads import Workload, workload_of
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.outages.absence import Absence
from pipeline.placement.outages.node_events import NodeEvents
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.placement.outages.waits import CLOCK_SLACK
from pipeline.placement.pools.history import NodeHistory

# A scheduler tries its refused pods again at once when a node returns, or after its longest back-off.
_RETRY = 60.0


class PastOutage(NamedTuple):
    described: NodeOutage
    ended: float
    nodes_total: int
    workloads: list[Workload]


def past_outages(events: NodeEvents, history: NodeHistory) -> Iterator[PastOutage]:
    """Only those count that kept a pod waiting: it was refused while the nodes were away, and then placed on one."""
    placed = grouped((node, each) for each, node in events.placements())
    ready = {each.about.name: each.time for each in events.of_the_cluster("NodeReady")}
    tracker, back = NodeTracker(), dict[str, float]()
    for past in history.nodes.values():
        tracker.add_read(past.node, {})
    for lost in events.of_the_cluster("NodeNotReady"):
        name, since = lost.about.name or "", lost.time
        known = history.nodes.get(name)
        times = [known.ready_since] if known else [ready.get(name, 0.0), *(each.time for each in placed.get(name, ()))]
        returned = min((time for time in times if time > since), default=None)
        if lost.kind == "Node" and returned and since and is_dated(since):
            tracker.add_read(node := known.node if known else CandidateNode(name, {}, (), False, {}), {})
            tracker.note(node, Absence("not_ready", since, "became not ready"))
            back[name] = returned
    refusals = list(events.of("FailedScheduling")) if back else []
    refused = {each.about: each for each in sorted(refusals, key=lambda each: -each.first_time)}
    for outage in tracker.outages():
        since, ended = outage.since or 0.0, max(back[node.name] for node in outage.nodes)
        arrivals = (each for node in outage.nodes for each in placed.get(node.name, ()))
        waits = [refused[each.about] for each in arrivals if each.about in refused and each.time <= ended + _RETRY]
        if waits := [each for each in waits if since - CLOCK_SLACK <= each.first_time < ended]:
            workloads = dict.fromkeys(workload_of(each.about.namespace, each.about.name) for each in waits)
            total = max(len(tracker), parse_verdict(waits[0].message).nodes_total or 0)
            yield PastOutage(tracker.describe(outage), ended, total, list(workloads))


def as_reports(
    past: list[PastOutage], present: Iterable[NodeOutages | OutageCheck]
) -> Iterator[NodeOutages | OutageCheck]:
    """The reports that a collector would have sent. Each replaces the last, so those of the present come at the end."""
    latest = 0.0
    for outage in sorted(past, key=lambda each: each.ended):
        latest = max(latest, outage.described.since or 0.0)
        report = NodeOutages(source="events", time=latest, nodes_total=outage.nodes_total, outages=[outage.described])
        yield report
        for workload in outage.workloads:
            yield OutageCheck(source="events", time=latest, workload=workload, outage=outage.described.key)
        yield structs.replace(report, time=(latest := outage.ended), outages=[])
    for part in present:
        yield structs.replace(part, time=later_of(part.time, latest)) if isinstance(part, NodeOutages) else part
