"""One cluster: its records go to the detectors, and their episodes to the ledger.

Live data is judged after every record. Saved input is judged at its end, as a whole, so that its result cannot depend
on how it was cut into records, and an episode that ended within it never alerts.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import structs

from pipeline.engine.clocks import set_back
from pipeline.engine.detectors import DetectorSet
from pipeline.engine.ledger import Entry, Ledger
from pipeline.engine.reasons import reasons_of
from pipeline.engine.trust import believed
from pipeline.kinds.alert_overflow.detector import OverflowDetector
from pipeline.kinds.registry import DetectorTypes
from pipeline.kinds.scheduler_config.detector import ConfigDetector
from pipeline.kinds.telemetry_gap.detector import TelemetryDetector
from pipeline.model.catalog import Catalog
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.dictionaries import remember
from pipeline.model.digest import ClusterProfile
from pipeline.model.observations import Excerpt, Observed, PodGone, PodRefused
from pipeline.model.policy import Policy
from pipeline.model.records import (
    EndOfInput,
    Event,
    Expected,
    Heartbeat,
    KubernetesObject,
    Listing,
    LogText,
    Margin,
    Namespace,
    Part,
    Pod,
    Record,
)
from pipeline.model.times import MINUTE, UNDATED_NOW, later_of
from pipeline.model.workloads import PodRef
from pipeline.paging.decide import Case, Circumstances
from pipeline.parse.events import observe_heartbeat
from pipeline.parse.scan import ScannedLog
from pipeline.parse.verdicts import with_site_rules
from pipeline.state.pods import CLOCK_GRAIN
from pipeline.state.replicas import Replica
from pipeline.stored.format import StoredCluster
from pipeline.waits.meter import REACH, WaitMeter, WaitReasons
from pipeline.waits.reports import WaitReporter

UNNAMED_CLUSTER = "default"
_SWEEP_INTERVAL = 10 * MINUTE
# A new episode whose evidence is older than this comes from a backlog, and may already be over.
_FRESH = 10.0
_TICK = 5.0
_MOST_ORIGINS = 256
_MOST_UNKNOWN_ERRORS = 200
# After its fault is mended, a scheduler may sleep this long before it even asks for its lease.
_LONGEST_RETRY = MINUTE


class ClusterEngine:
    def __init__(
        self, name: str, stored: StoredCluster, policy: Policy, types: DetectorTypes, catalog: Catalog
    ) -> None:
        self.name, self.stored, self._policy, self._types, self._catalog = name, stored, policy, types, catalog
        # How many log lines came too late to change anything.
        self.too_late = 0
        self._take_up_state()

    def _take_up_state(self) -> None:
        self.state, self.detectors = self.stored.state, DetectorSet(self._types, self.stored, self._policy)
        self.state.trusted_namespaces = self._policy.trusted_namespaces
        self.state.context = self._policy.context or (None if self.name == UNNAMED_CLUSTER else self.name)
        self.telemetry = self.detectors.get(TelemetryDetector)
        self.ledger = Ledger(self.name, self.state, self.stored.revision_floor, self._policy.late_horizon)
        for detector in self.detectors:
            self.ledger.restore(detector)
        self._reasons: WaitReasons | None = None
        self.meter = WaitMeter(self.stored.meter, self._reasons_now, self.state.namespace_labels)
        self.wait_reporter = WaitReporter(self.name, self.meter)

    def _reasons_now(self) -> WaitReasons:
        """They are those of the last judgement, so they are worked out once for each record at most."""
        if self._reasons is None:
            self._reasons = reasons_of(self.ledger.entries, self.state, self._catalog)
        return self._reasons

    @property
    def is_metering(self) -> bool:
        """Whether a collector has lately vouched for the pods."""
        return self._now - self.stored.meter.vouched <= REACH + 2 * _TICK

    def apply(self, record: Record, unknown_errors: Counter[str], last_tick: float | None) -> list[Diagnosis]:
        stored = self.stored
        if all(isinstance(part, Expected) for part in record.parts):
            if record.parts and last_tick:
                self.telemetry.expect(last_tick)
            return []
        stored.uid, stored.idle_for = stored.uid or record.cluster_uid, 0.0
        if not record.labels.items() <= self.state.labels.items():
            self.state.labels = self.state.labels | record.labels
            self._touch_open_episodes()
        self.state.begin_record(is_from_collector=record.collector is not None)
        self.state.trusted_namespaces = (*self._policy.trusted_namespaces, *record.trusted_namespaces)
        caught_up, self._reasons = False, None
        is_metered = record.collector is not None
        for part in record.parts:
            if is_metered:
                self._meter(part)
            self.state.begin_part(is_end_of_input=isinstance(part, EndOfInput))
            match part:
                case LogText():
                    self._read_log(part, record.collector, unknown_errors)
                case Heartbeat():
                    self._hear(part, record.collector or "")
                    caught_up = not part.catching_up
                case EndOfInput():
                    self._finish()
                    caught_up = True
                case Expected():
                    pass
                case _:
                    if isinstance(part, Namespace) and part.name == "kube-system":
                        stored.maintenance.mark(part.maintenance_until, self.state.clock)
                        self.ledger.has_changed = True
                    self._believe(part)
        revised = self._judge(caught_up=caught_up) if self.state.is_ready_to_judge else []
        return revised + self._forget()

    def pass_time(self, seconds: float) -> list[Diagnosis]:
        self.stored.idle_for += seconds
        if self.state.timekeeping:
            self.state.timekeeping.pass_time(seconds)
        return self._judge(caught_up=False) if self.telemetry.pass_time(seconds) else []

    def profile(self) -> ClusterProfile:
        state, config = self.state, self.detectors.running.get(ConfigDetector)
        version = state.scheduler_version if state.scheduler_version.value else state.server_version
        return ClusterProfile(
            cluster=self.name,
            labels=state.labels,
            scheduler_version=version.value,
            upgraded_at=version.changed_at,
            reconfigured_at=config.state.in_use.changed_at if isinstance(config, ConfigDetector) else None,
            time=state.clock or None,
            clock_offset=self.stored.clock_offset.seconds or 0.0,
            live=self.stored.is_followed,
            is_unreached=not (state.coverage or state.schedulers) and self.telemetry.is_blind(),
        )

    def _meter(self, part: Part) -> None:
        if isinstance(part, Pod):
            # Another shipper sends some pods and not others. A collector names the resource as its source.
            if part.source == "pods":
                self.meter.see_pod(part)
        elif isinstance(part, Event) and part.reason == "Scheduled":
            self.meter.see_scheduled(part.ref.key, part.time)
        elif isinstance(part, Margin):
            self.stored.meter.margin = part
        elif isinstance(part, Heartbeat):
            self.meter.see_heartbeat(part)
        elif isinstance(part, Listing) and part.kind == "Pod":
            self.meter.see_first_list(part)

    def _believe(self, part: KubernetesObject) -> None:
        is_hearsay = False
        if isinstance(part, Event) and (is_hearsay := not self.state.trusts(part.namespace)):
            self.state.see_time(part.created or part.time)
        self._deliver(believed(part, self.state), is_hearsay=is_hearsay)

    def _deliver(self, observed: Iterable[Observed], replica: Replica | None = None, is_hearsay: bool = False) -> None:
        """Hands each observation to its detectors, and then to the state. `replica` is the one whose log has them."""
        state, rules, readers_of = self.state, self._policy.rules, self.detectors.readers_of
        late_before = state.late_before(self._policy.late_horizon) if replica else 0.0
        for observation, excerpt in observed:
            if rules and isinstance(observation, PodRefused):
                observation = structs.replace(observation, verdict=with_site_rules(observation.verdict, rules))
            if replica and excerpt.time < late_before:
                self.too_late += 1
            else:
                for detector in readers_of(type(observation)):
                    detector.observe(observation, excerpt)
                state.pods.observe(observation, excerpt)
            # However old, a log's first lines say who it is.
            if replica:
                state.observe_log(observation, excerpt.time, replica)
            elif is_hearsay:
                # It is no sign that a scheduler works, and does not move the clock.
                state.nominations.observe(observation, later_of(excerpt.time, state.clock))
            else:
                state.observe_object(observation, excerpt)

    def _hear(self, heartbeat: Heartbeat, collector: str) -> None:
        timekeeping = self.state.timekeeping
        if timekeeping and (step := timekeeping.confirmed_step(heartbeat, collector)):
            set_back(self.stored, *step, heartbeat.time)
            self._take_up_state()
        self.state.note_heartbeat(heartbeat, collector)
        if self.state.pods.first_list and not heartbeat.catching_up:
            self._deliver(list(self._unlisted_pods()))
            self.state.pods.first_list = None
        self._deliver(observe_heartbeat(heartbeat, collector))

    def _finish(self) -> None:
        self._deliver(list(self._unlisted_pods()) if self.state.pods.listings else ())
        self.state.pods.listings = []
        for detector in self.detectors:
            detector.finish()
            detector.store.touch_each(detector.store.episodes.values())

    def _unlisted_pods(self) -> Iterator[Observed]:
        """The pods that still seem to wait, but that saved input's lists, or a new collector's, do not hold."""
        pods, first_list = self.state.pods, self.state.pods.first_list
        first_seen = {key: pod.created for key, pod in pods.pending.items()}
        for detector in self.detectors:
            first_seen |= detector.waiting_pods()
        listed = set(first_list.keys if first_list else ())
        for key, time in first_seen.items():
            namespace, _, name = key.partition("/")
            pod, text = PodRef(namespace or None, name), f"Pod {key} is not among the listed pods"
            if first_list:
                if key not in listed and time < first_list.time - CLOCK_GRAIN:
                    yield PodGone(pod), Excerpt(max(time, pods.vouched_before_list), first_list.source, None, text)
            elif pods.is_missing_from_listing(pod, time, self.state.now(time)):
                # The list does not say when the pod went.
                yield PodGone(pod), Excerpt(UNDATED_NOW, pods.listings[0].source, None, text)

    def _read_log(self, log: LogText, collector: str | None, unknown_errors: Counter[str]) -> None:
        state, positions = self.state, self.stored.positions
        replica = state.open_log(log, collector)
        applied, _ = positions.get(log.origin, (0, log.source))
        scanned = ScannedLog(_without_first(log, applied - log.position), self._policy.rules)
        awaited = self.detectors.awaited_pods()
        observed = scanned.observations(None if awaited is None else [state.pods.pending.keys(), *awaited])
        self._deliver(observed, replica)
        for error in scanned.unknown_errors:
            if error in unknown_errors or len(unknown_errors) < _MOST_UNKNOWN_ERRORS:
                unknown_errors[error] += 1
        remember(positions, log.origin, (max(applied, scanned.next_position), log.source), _MOST_ORIGINS)
        # A log can change when an episode ended.
        for detector in self.detectors:
            if detector.rests_on_cluster:
                detector.store.touch_each(detector.store.episodes.values())

    def _touch_open_episodes(self) -> None:
        for detector in self.detectors:
            detector.store.touch_open()

    @property
    def _now(self) -> float:
        """The cluster's clock stops when its collectors go silent, but a maintenance window must still close."""
        return self.state.clock + (self.stored.idle_for if self.telemetry.state.collectors else 0.0)

    def _circumstances(self) -> Circumstances:
        state, stored = self.state, self.stored
        # A restarted scheduler must still wait out its old lease.
        linger = _LONGEST_RETRY + 2 * max((each.lease_duration for each in state.schedulers.values()), default=0.0)

        def may_linger(since: float) -> bool:
            return not state.is_short_hold_over(since, linger)

        return Circumstances(self._catalog, self._now, stored.maintenance, self._policy.alert_limit, may_linger)

    def _review(self) -> None:
        """Brings every finding and decision up to date."""
        ledger = self.ledger
        for detector in self.detectors:
            if type(detector) is not OverflowDetector:
                ledger.review(detector)
        self.state.judged_at = self.state.clock
        if ledger.entries and (ledger.has_changed or self._now >= ledger.decided_until):
            ledger.decide(self._circumstances())
            left_out: list[Case] = [entry for entry in ledger.entries.values() if entry.decision.is_over_limit]
            if left_out or OverflowDetector in self.detectors.running:
                self.detectors.get(OverflowDetector).count(left_out)
        # The alert that counts the rest follows from the decision, and then needs one itself.
        if overflow := self.detectors.running.get(OverflowDetector):
            ledger.review(overflow)
            if ledger.has_changed:
                ledger.decide(self._circumstances())

    def _judge(self, *, caught_up: bool) -> list[Diagnosis]:
        self._review()

        def is_ready(entry: Entry) -> bool:
            if caught_up or entry.episode.publication:
                return True
            is_fresh = self.state.clock > 0 and self.state.age(entry.episode.updated) <= _FRESH
            return is_fresh or not self._catalog.kinds[entry.finding.kind].waits_for_collector

        return self.ledger.publish(is_ready)

    def _forget(self) -> list[Diagnosis]:
        """Lets go of episodes that made room, and now and then of all that no late record may change any more."""
        state, stored, horizon = self.state, self.stored, self._policy.late_horizon
        stored.swept_at = stored.swept_at or state.clock
        if is_due := state.clock - stored.swept_at >= _SWEEP_INTERVAL:
            stored.swept_at = state.clock
            self._review()
            for detector, episode in self.ledger.settled(self.detectors, state.clock - horizon):
                detector.forget(episode)
                detector.store.evicted.append(episode)
        revised = []
        if any(detector.store.evicted for detector in self.detectors):
            revised = self.ledger.forget_evicted(self.detectors, self._circumstances())
        if is_due:
            before = state.clock - 2 * horizon
            for detector in self.detectors:
                detector.forget_before(before)
            state.forget_before(before, {log for each in self.detectors for log in each.sources_in_use()})
            self.detectors.drop_idle()
            self._touch_open_episodes()
            # A repeat of a log that old is past the horizon anyway.
            if state.late_before(horizon):
                stored.positions = {origin: at for origin, at in stored.positions.items() if at[1] in state.replicas}
        return revised


def _without_first(log: LogText, repeated: int) -> LogText:
    """A collector that restarts sends a little again."""
    if repeated <= 0:
        return log
    text = log.text.split("\n", repeated)[-1]
    return structs.replace(log, text=text, position=log.position + repeated, lines=log.lines and log.lines[repeated:])
