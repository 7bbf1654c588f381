"""Why each workload waits, from the diagnoses that fire: the root of the chain that it is in."""

from collections.abc import Mapping

from pipeline.engine.ledger import Entry
from pipeline.model.catalog import Catalog
from pipeline.model.wait_figures import SCALE_UP, owner_of
from pipeline.model.workloads import Workload
from pipeline.state.cluster import ClusterState
from pipeline.waits.meter import Uncreated, WaitReason, WaitReasons


def reasons_of(entries: Mapping[str, Entry], state: ClusterState, catalog: Catalog) -> WaitReasons:
    firing = {id_: entry for id_, entry in entries.items() if entry.finding.ended is None}
    if not firing:
        return WaitReasons({}, {})
    ids = {id(entry): id_ for id_, entry in entries.items()}
    known: dict[str, WaitReason] = {}
    uncreated: dict[str, Uncreated] = {}
    scaling = {each.workload.key for each in state.refused(None) if each.awaits_node}
    # A workload's own diagnosis has the last word, since paging has linked it to its cause.
    for id_, entry in sorted(
        firing.items(), key=lambda item: catalog.kinds[item[1].finding.kind].is_a_waiting_workload
    ):
        kind, root = (
            catalog.kinds[entry.finding.kind],
            next((each for each in reversed(entry.causes) if each.is_firing), entry),
        )
        reason = WaitReason(f"{root.finding.kind}/{root.finding.cause}", ids[id(root)], entry.decision.root or id_)
        waits = {key: span.since for key, span in entry.episode.waits.items() if span.until is None}
        for key in [each.key for each in entry.finding.scope.workloads] if kind.is_a_waiting_workload else waits:
            is_coming = key in scaling and root.decision.severity == "info"
            known[key] = reason._replace(cause=SCALE_UP) if is_coming else reason
        for workload in entry.episode.workloads.values() if kind.keeps_pods_uncreated else ():
            if workload.key in waits:
                owner = owner_of(workload.namespace or "", state.labels_of([workload]))
                uncreated[workload.key] = Uncreated(owner, waits[workload.key], _missing_pods(workload, state), reason)
    return WaitReasons(known, uncreated)


def _missing_pods(workload: Workload, state: ClusterState) -> int:
    """A Job does not say how many pods it lacks, so it counts as one."""
    status = state.controllers.get(workload)
    return max(status.missing_pods, 1) if status else 1
