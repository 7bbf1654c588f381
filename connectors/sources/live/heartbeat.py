"""What a collector can vouch for at this moment."""

from typing import TYPE_CHECKING

from connectors.sources.live.feed import Feeds, fault_of
from pipeline.model.records import Heartbeat, SourceFault, Stream

if TYPE_CHECKING:
    from connectors.sources.kubernetes.sources import ApiSources

OBJECT_STREAMS: tuple[Stream, ...] = ("events", "pods", "leases")
# A server that has just returned still refuses some requests, while its caches and roles load.
_WARM_UP_SECONDS = 10.0
# A heartbeat must stay small, also when each of 100,000 pending pods is a Job of its own.
_MOST_WORKLOADS = 2_000


def heartbeat(feeds: Feeds, api: "ApiSources | None", *, in_cluster: bool) -> Heartbeat:
    now = feeds.now()
    streams = dict.fromkeys(feed.stream for feed in feeds.open if feed.stream)
    behind = {feed.stream for feed in feeds.open if not feed.is_current}
    faults: dict[Stream, SourceFault] = {}
    for fault in sorted(filter(None, (feed.fault for feed in feeds.open)), key=lambda fault: fault.since):
        faults.setdefault(fault.stream, fault)
    covers = [stream for stream in streams if stream not in behind]
    catching_up = any(feed.is_catching_up for feed in feeds.open)
    beat = Heartbeat(time=now, covers=covers, faults=[*faults.values()], catching_up=catching_up, in_cluster=in_cluster)
    if api:
        _add_api_server(beat, api, is_behind=bool(behind))
    return beat


def _add_api_server(beat: Heartbeat, api: "ApiSources", *, is_behind: bool) -> None:
    probe = api.probe
    beat.endpoint, beat.server_version = api.address, probe.server_version
    if probe.error:
        # A watch on a server that hangs looks healthy.
        beat.covers, beat.catching_up = [], False
        beat.faults = [fault_of(stream, probe.error, probe.since) for stream in OBJECT_STREAMS]
        return
    if beat.time - probe.since < _WARM_UP_SECONDS:
        beat.faults, beat.catching_up = [], is_behind
    if "leases" in beat.covers and not api.leases.can_vouch(beat.time):
        beat.covers.remove("leases")
    beat.scheduler_logs = api.scheduler_logs
    if "pods" in beat.covers:
        beat.pending = dict(api.pods.counts.most_common(_MOST_WORKLOADS))
        beat.pending_is_partial = len(api.pods.counts) > _MOST_WORKLOADS
    # If no stream of objects is covered, the engine would blame the API server for a kubelet that does not answer.
    if set(beat.covers) <= {"logs"}:
        beat.faults = [fault for fault in beat.faults if fault.stream != "logs" or fault.cause == "denied"]
