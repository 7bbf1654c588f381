"""Gaps in what schedwatch itself can see. A cluster that nobody watches must not look healthy."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct

from pipeline.episodes.detector import DetectorState, Inference, InferringDetector
from pipeline.episodes.episode import Episode
from pipeline.model.commands import key_command
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.ids import episode_key
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, Link, same_cause
from pipeline.model.observations import Excerpt
from pipeline.model.policy import Policy
from pipeline.model.records import Heartbeat, SourceFault
from pipeline.model.text import listing
from pipeline.model.times import DAY, HOUR, MINUTE

# How long a known loss stays open: it is over at once, but someone should hear of it.
_LOSS_NOTICE = 10 * MINUTE
# Collectors send every pod and Lease again within half an hour.
_FRESH_START_NOTICE = 35 * MINUTE
# A refusal ends when there has been no other for this long. A collector sends a record at least every 15 s.
_REFUSAL_NOTICE = 5 * MINUTE
_NEVER_HEARD = "collector"
_RETIRE = Fix("If the cluster is gone for good, add it to the setting retired_clusters.")


COLLECTOR_SILENT = CauseSpec("collector_silent", "Nothing is heard from this cluster")
COLLECTOR_DENIED = CauseSpec("collector_denied", "The collector may not read the cluster")
DATA_LOST = CauseSpec("data_lost", "Some of the cluster's data was missed")
RECORD_REFUSED = CauseSpec("record_refused", "Records for this cluster are refused")
BOUND_REACHED = CauseSpec("bound_reached", "More is waiting than schedwatch keeps track of")
KIND = KindSpec(
    "telemetry_gap",
    (COLLECTOR_SILENT, COLLECTOR_DENIED, DATA_LOST, RECORD_REFUSED, BOUND_REACHED),
    Facts,
    fleet_key=same_cause,
    links=(Link("telemetry_gap/collector_silent", ("apiserver_unreachable",), after=5, before=60),),
    muted_by_maintenance=True,
    waits_for_collector=False,
)


class CollectorStatus(Struct, omit_defaults=True):
    heard: float
    # Counted in ticks, so that time during which Kafka carried nothing is not held against the collector.
    silent_for: float = 0.0
    faults: list[SourceFault] = []
    # When it first reported; None once it has been counted as another's successor.
    joined: float | None = None
    reads_api: bool = False
    pause: float = 0.0

    def is_silent(self, policy: Policy) -> bool:
        """A pause that it announced is no silence, however short the hold."""
        return self.silent_for >= max(policy.gap_hold, 3 * self.pause)


class Loss(Struct):
    source: str
    first: float
    last: float
    detail: str


class PipelineLoss(Struct, omit_defaults=True):
    """Data that reached schedwatch, and was lost there."""

    time: float
    detail: str
    # Counted in ticks, so that it is still open when a worker has raced through the backlog behind it.
    open_for: float
    failed_records: int = 0


class RefusedRecords(Struct):
    time: float
    cluster: str
    why: str
    # Counted in ticks.
    open_for: float


class TelemetryState(DetectorState[Episode], omit_defaults=True):
    collectors: dict[str, CollectorStatus] = {}
    # Both are by the key of their episode.
    losses: dict[str, Loss] = {}
    pipeline_losses: dict[str, PipelineLoss] = {}
    refused: RefusedRecords | None = None
    # The name that this cluster's collector claims, which another cluster has already, and since when.
    shared_name: str | None = None
    shared_since: float = 0.0
    # The other cluster, as NAME~UID.
    replaces: str | None = None


class TelemetryDetector(InferringDetector):
    kind: ClassVar = KIND
    reads: ClassVar = (Heartbeat,)
    state: TelemetryState

    def observe(self, observation: Heartbeat, excerpt: Excerpt) -> None:
        before = self.state.collectors.get(excerpt.source)
        timekeeping = self.cluster.timekeeping
        if before and observation.time <= before.heard - MINUTE and timekeeping and timekeeping.is_repeating():
            # An old heartbeat says nothing of the present, but it does show that the collector runs.
            before.silent_for = 0.0
            return
        self.state.collectors.pop(_NEVER_HEARD, None)
        lasting = [fault for fault in observation.faults if fault.cause != "lost"]
        joined, reads_api = before.joined if before else observation.time, observation.endpoint is not None
        status = CollectorStatus(observation.time, 0.0, lasting, joined, reads_api, observation.pause)
        self.state.collectors[excerpt.source] = status
        self.state.shared_since = self.state.shared_since or (observation.time if self.state.shared_name else 0.0)
        for fault in observation.faults:
            if fault.cause == "lost":
                self._add_loss(excerpt.source, observation.time, fault)

    def _add_loss(self, source: str, time: float, fault: SourceFault) -> None:
        losses = self.state.losses
        recent = (loss for loss in losses.values() if loss.source == source and time - loss.last < _LOSS_NOTICE)
        opening = Loss(source, min(fault.since, time), time, fault.detail)
        loss = next(recent, None) or losses.setdefault(episode_key(f"lost {source}", time), opening)
        loss.last, loss.detail = max(loss.last, time), fault.detail

    def note_pipeline_loss(self, time: float, detail: str, *, is_fresh_start: bool = False) -> PipelineLoss:
        """One that is still open takes it in."""
        loss = next((loss for loss in self.state.pipeline_losses.values() if loss.open_for > 0), None)
        if loss is None:
            key = episode_key(f"pipeline {len(self.state.pipeline_losses)}", time)
            loss = self.state.pipeline_losses[key] = PipelineLoss(time, detail, 0.0)
        loss.detail = detail
        loss.open_for = max(loss.open_for, _FRESH_START_NOTICE if is_fresh_start else _LOSS_NOTICE)
        return loss

    def note_refusal(self, time: float, cluster: str, why: str) -> None:
        since = self.state.refused.time if self.state.refused and self.is_refusing() else time
        self.state.refused = RefusedRecords(since, cluster, why, _REFUSAL_NOTICE)

    def is_refusing(self) -> bool:
        return self.state.refused is not None and self.state.refused.open_for > 0

    def expect(self, time: float) -> None:
        if not self.state.collectors:
            self.state.collectors[_NEVER_HEARD] = CollectorStatus(time)

    def pass_time(self, seconds: float) -> bool:
        """Says whether a collector is, or just was, silent for too long, or a loss or a refusal is or was open."""
        if (was_refusing := self.is_refusing()) and self.state.refused:
            self.state.refused.open_for -= seconds
        open_losses = [loss for loss in self.state.pipeline_losses.values() if loss.open_for > 0]
        for loss in open_losses:
            loss.open_for -= seconds
        for collector in self.state.collectors.values():
            collector.silent_for += seconds
        silent = [name for name, known in self.state.collectors.items() if known.is_silent(self.policy)]
        if len(silent) < len(self.state.collectors):
            for name in silent:
                # One of several that stays away is not waited for for ever.
                if self.state.collectors[name].silent_for >= DAY or self._take_successor(self.state.collectors[name]):
                    del self.state.collectors[name]
        return bool(silent or was_refusing or (open_losses and self.state.collectors))

    def _take_successor(self, gone: CollectorStatus) -> bool:
        """An upgrade often replaces each control-plane node, and its collector with it."""
        for other in () if gone.reads_api else self.state.collectors.values():
            is_newcomer = (other.joined or 0.0) > max(gone.heard - HOUR, (gone.joined or 0.0) + 10 * MINUTE)
            if is_newcomer and not other.reads_api and other.silent_for < gone.silent_for:
                other.joined = None
                return True
        return False

    def is_silent(self) -> bool:
        return all(collector.is_silent(self.policy) for collector in self.state.collectors.values())

    def is_blind(self) -> bool:
        """Whether collectors are known or expected, and none can read the cluster."""
        collectors = self.state.collectors.items()
        return bool(collectors) and all(name == _NEVER_HEARD or each.faults for name, each in collectors)

    def is_idle(self) -> bool:
        # A bound can be reached on any cluster.
        return False

    def inferences(self) -> Iterator[Inference]:
        cluster, policy = self.cluster, self.policy
        for source, collector in self.state.collectors.items():
            if collector.is_silent(self.policy):
                yield self._silence(source, collector)
            for cause in ("denied", "unreachable") if collector.faults else ():
                faults = [fault for fault in collector.faults if fault.cause == cause]
                if faults and collector.heard - min(fault.since for fault in faults) >= policy.gap_hold:
                    yield self._blindness(source, faults)
        for key, loss in self.state.losses.items():
            summary = f"The {loss.source} missed some data, so a problem in that time may have gone unseen"
            fix = Fix("Keep more of the log on the node, or find out why the collector fell behind.")
            excerpt = Excerpt(loss.last, loss.source, None, loss.detail)
            gap = _gap(key, DATA_LOST, excerpt, f"{summary}: {loss.detail}", [fix])
            gap.finding.started = loss.first
            gap.finding.ended = loss.last if cluster.age(loss.last) > _LOSS_NOTICE else None
            yield gap
        for key, pipeline_loss in self.state.pipeline_losses.items():
            yield self._pipeline_loss(key, pipeline_loss)
        if self.state.refused and self.is_refusing():
            yield _refusal(self.state.refused)
        if (name := self.state.shared_name) and self.state.shared_since:
            summary = f"Two clusters report under the name {name}: their kube-system UIDs differ."
            excerpt = Excerpt(self.state.shared_since, "collector", None, summary)
            rename = Fix("Give each cluster's collector a --cluster name of its own.")
            retire = Fix(f"If this one replaces the other, add {self.state.replaces or name} to retired_clusters.")
            yield _gap("shared name", DATA_LOST, excerpt, f"{summary} This one is kept apart.", [rename, retire])
        if cluster.bounds_reached or cluster.pods.overflowed:
            yield from self._bounds()

    def _bounds(self) -> Iterator[Inference]:
        cluster = self.cluster
        if full := cluster.recent_bounds() + ["pending pods"] * cluster.pods.overflowed:
            key = self.key_for("bound", cluster.clock)
            since = self.store.episodes[key].started if key in self.store.episodes else cluster.clock
            summary = f"This cluster has more {listing(full)} than schedwatch keeps track of, so counts are too low."
            fix = Fix("Nothing needs doing: faults have room of their own, which a long queue cannot take.")
            gap = _gap(key, BOUND_REACHED, Excerpt(since, "schedwatch", None, summary), summary, [fix])
            gap.finding.severity = "info"
            yield gap

    def _pipeline_loss(self, key: str, loss: PipelineLoss) -> Inference:
        summary = f"A problem in this cluster may have gone unseen: {loss.detail}."
        fixes = [
            Fix("Restart the cluster's collector, so that it sends all that is wrong now at once."),
            Fix("Read the worker's log. If telemetry expired, keep it longer than the workers can be away."),
        ]
        gap = _gap(key, DATA_LOST, Excerpt(loss.time, "schedwatch", None, loss.detail), summary, fixes)
        gap.finding.ended, gap.finding.outline = None if loss.open_for > 0 else loss.time, loss.detail
        return gap

    def _silence(self, source: str, collector: CollectorStatus) -> Inference:
        never = source == _NEVER_HEARD
        summary = "No collector has ever reported for this cluster" if never else f"The {source} has gone silent"
        excerpt = Excerpt(collector.heard, source, None, "expected since then" if never else "last heartbeat")
        fixes = [Fix("Check that the collector runs and can reach Kafka."), _RETIRE]
        summary += ". Problems there go unseen, and open ones stay open."
        return _gap(episode_key(f"silent {source}", collector.heard), COLLECTOR_SILENT, excerpt, summary, fixes)

    def _blindness(self, source: str, faults: list[SourceFault]) -> Inference:
        first = min(faults, key=lambda fault: fault.since)
        streams = listing(dict.fromkeys(fault.stream for fault in faults))
        excerpt = Excerpt(first.since, source, None, first.detail)
        key = episode_key(f"{first.cause} {source}", first.since)
        if first.cause == "denied":
            fix = Fix("Renew the collector's credentials, or give it the read-only role that ships with schedwatch.")
            return _gap(key, COLLECTOR_DENIED, excerpt, f"The {source} may not read {streams}: {first.detail}", [fix])
        fix = Fix("Check the API server, and the network between it and the collector.")
        return _gap(key, COLLECTOR_SILENT, excerpt, f"The {source} cannot read {streams}: {first.detail}", [fix])

    def forget(self, episode: Episode) -> None:
        super().forget(episode)
        self.state.losses.pop(episode.key, None)
        self.state.pipeline_losses.pop(episode.key, None)


def _refusal(refused: RefusedRecords) -> Inference:
    summary = f"The hub refuses records in the name of {refused.cluster}: {refused.why}."
    fixes = [
        Fix(
            "If its collector sent them, issue it a key on the hub, and set signing.key_file.",
            key_command(refused.cluster),
        ),
        Fix("If not, someone else writes to the topic: change that Kafka login, and revoke any key that they have."),
    ]
    excerpt = Excerpt(refused.time, "schedwatch", None, refused.why)
    gap = _gap(episode_key("refused", refused.time), RECORD_REFUSED, excerpt, summary, fixes)
    gap.finding.outline = refused.why
    return gap


def _gap(key: str, cause: CauseSpec, excerpt: Excerpt, summary: str, fixes: list[Fix]) -> Inference:
    subject = Subject("Collector", None, excerpt.source.partition(" ")[2] or None)
    finding = Finding(cause.name, "warning", subject, started=excerpt.time)
    return Inference(key, finding, Advice(summary, fixes), [excerpt], excerpt.time)
