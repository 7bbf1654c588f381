"""Routes each record to its cluster, measures silence, and keeps one cluster's failure from the others."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import structs

from pipeline.engine.cluster import ClusterEngine
from pipeline.episodes.episode import Episode
from pipeline.kinds.registry import CATALOG, DETECTORS, DetectorTypes, catalog_of
from pipeline.kinds.telemetry_gap.detector import PipelineLoss
from pipeline.model.diagnosis import Diagnosis, Resolution
from pipeline.model.digest import ClusterProfile
from pipeline.model.policy import FleetPolicy
from pipeline.model.publication import Publication
from pipeline.model.records import Record
from pipeline.model.text import as_name
from pipeline.model.wait_figures import WaitReport
from pipeline.stored.format import EngineState, StoredCluster
from pipeline.waits.samples import WaitSamples, samples_of

# Ticks come every few seconds. A longer pause means that nothing could get through, which is no collector's fault.
_LONGEST_TICK_STEP = 10.0
# How far the fleet page's time of a live cluster may lag, while something fires there and while nothing does.
_PROFILE_LAG_WHILE_FIRING, _PROFILE_LAG = 10.0, 30.0
# When so many of a cluster's records have failed, it is more likely its state that is at fault.
_MOST_FAILED_RECORDS = 3
# Each failed record costs its whole partition a return to the last snapshot.
_PAUSE_SECONDS = 30.0
# Refused records of a cluster that is not followed here are reported under its name and this ending.
_REFUSED = "~refused"
# Whoever can write to the topic chooses these names.
_MOST_REFUSED, _MOST_NAMESAKES = 20, 3


class SetAside(NamedTuple):
    cluster: str
    error: Exception | None


class Engine:
    def __init__(
        self, policy: FleetPolicy, state: EngineState | None = None, detectors: DetectorTypes = DETECTORS
    ) -> None:
        self.state = state or EngineState()
        # The commonest error lines that no wording matched, with numbers blanked out.
        self.unknown_errors: Counter[str] = Counter()
        # For the host to report, and to empty.
        self.set_aside_clusters: list[SetAside] = []
        self._policy = policy
        self._detectors, self._catalog = detectors, CATALOG if detectors is DETECTORS else catalog_of(detectors)
        self._running: dict[str, ClusterEngine] = {}
        self._profiles: dict[str, ClusterProfile] = {}
        self._changed_profiles: dict[str, ClusterProfile] = {}
        self._due_waits: dict[str, WaitReport] = {}

    def apply(self, record: Record) -> list[Diagnosis]:
        """The revisions that the record brings about. Saved input yields most of its own at its end.

        If it raises, the cluster's state is half changed: go back to an earlier state, or use `apply_or_set_aside`.
        """
        name, owner = record.cluster, self.state.clusters.get(record.cluster)
        if not self._policy.retired.isdisjoint((name, _namesake(name, record.cluster_uid))):
            return []
        ended: list[Diagnosis] = []
        if owner and owner.uid and record.cluster_uid and owner.uid != record.cluster_uid:
            name = _namesake(name, record.cluster_uid)
            # A cluster that was rebuilt takes over its name. One that existed beside its namesake is another cluster.
            if (record.cluster_created or 0.0) > owner.state.clock and self.cluster(
                record.cluster
            ).telemetry.is_silent():
                ended = self._close(record.cluster, "retired") + self._close(name, "retired")
                name = record.cluster
            elif not self._has_room_for(name, lambda other: other.startswith(f"{record.cluster}~"), _MOST_NAMESAKES):
                return []
        elif owner is None:
            # The cluster that had the name has been retired.
            ended = self._close(_namesake(name, record.cluster_uid), "retired")
        cluster = self.cluster(name, record.cluster)
        if owner and name != record.cluster:
            cluster.telemetry.state.replaces = _namesake(record.cluster, owner.uid)
        if cluster.stored.paused_for > 0:
            return ended
        revised = cluster.apply(record, self.unknown_errors, self.state.last_tick)
        self._note_profile(name, cluster)
        return ended + revised

    def apply_or_set_aside(self, record: Record) -> list[Diagnosis]:
        """For a host that has no earlier state to go back to."""
        try:
            return self.apply(record)
        except MemoryError:
            raise
        except Exception as error:
            return self.set_aside(self.name_of(record), error)

    def tick(self, time: float) -> list[Diagnosis]:
        last = self.state.last_tick or time
        self.state.last_tick = time
        step = min(max(time - last, 0.0), _LONGEST_TICK_STEP)
        revised = []
        for name in list(self.state.clusters):
            try:
                revised += self._tick_cluster(name, self.cluster(name), time, step)
            except MemoryError:
                raise
            except Exception as error:
                revised += self.set_aside(name, error)
        return revised

    def note_missed(self, detail: str) -> None:
        """Some records never came, and any cluster's may have been among them. The next tick reports it."""
        for name in self.state.clusters:
            self._note_loss(self.cluster(name), detail)

    def note_failed(self, record: Record) -> list[Diagnosis]:
        """In place of a record on which `apply` raised, for a host that has gone back to the state before it."""
        name = self.name_of(record)
        cluster = self.cluster(name, record.cluster)
        if record.collector is not None:
            cluster.telemetry.expect(self.state.last_tick or 0.0)
        loss = self._note_loss(cluster, "schedwatch failed on one of its records, and skipped it")
        loss.failed_records += 1
        return self.set_aside(name, None, with_pause=True) if loss.failed_records >= _MOST_FAILED_RECORDS else []

    def note_refused(self, claimed: str, why: str) -> None:
        """In place of a record that could not show whose it is. The next tick reports it, and nothing else changes."""
        known = self.state.clusters.get(claimed)
        name = claimed if known and known.is_followed else as_name(claimed) + _REFUSED
        if claimed not in self._policy.retired and self._has_room_for(name, _stands_for_refusals, _MOST_REFUSED):
            cluster = self.cluster(name)
            cluster.telemetry.note_refusal(
                self.state.last_tick or cluster.state.clock, name.removesuffix(_REFUSED), why
            )

    def retire(self, name: str) -> list[Diagnosis]:
        return self._close(name, "retired")

    def set_aside(self, name: str, error: Exception | None, *, with_pause: bool = False) -> list[Diagnosis]:
        """Drops the cluster's state. What was open expires, and `data_lost` alerts while it is being found again."""
        self.set_aside_clusters.append(SetAside(name, error))
        old = self.state.clusters.get(name)
        ended = self._close(name, "expired")
        if old is None or old.is_followed:
            fresh = self.cluster(name, old.shared_name if old else None)
            fresh.state.labels = old.state.labels if old else {}
            fresh.telemetry.expect(self.state.last_tick or 0.0)
            fresh.stored.paused_for = _PAUSE_SECONDS if with_pause else 0.0
            self._note_loss(fresh, "schedwatch failed on its state, and has started afresh", is_fresh_start=True)
            self._note_profile(name, fresh)
        return ended

    def cluster(self, name: str, claimed: str | None = None) -> ClusterEngine:
        """It is opened if it is new. `claimed` is the name that its collector gives it."""
        if (cluster := self._running.get(name)) is None:
            stored = self.state.clusters.setdefault(name, StoredCluster(revision_floor=self.state.revision_floor))
            claimed = claimed or stored.shared_name or name
            cluster = ClusterEngine(name, stored, self._policy.of(claimed), self._detectors, self._catalog)
            cluster.telemetry.state.shared_name, self._running[name] = claimed if claimed != name else None, cluster
        return cluster

    def name_of(self, record: Record) -> str:
        """That under which the state of the record's cluster is kept."""
        namesake = _namesake(record.cluster, record.cluster_uid)
        return namesake if namesake in self.state.clusters else record.cluster

    def open_diagnoses(self) -> list[Diagnosis]:
        """Each as it was last published."""
        return [
            last.as_diagnosis(name, episode.minted_as)
            for name, stored in self.state.clusters.items()
            for episode, last in _publications(stored)
            if last.finding.ended is None
        ]

    def profiles(self) -> list[ClusterProfile]:
        return [self.cluster(name).profile() for name in self.state.clusters if not _stands_for_refusals(name)]

    def wait_samples(self) -> list[WaitSamples]:
        return [samples_of(each.name, each.stored.meter, is_current=each.is_metering) for each in self._metered()]

    def wait_reports(self) -> list[WaitReport]:
        return [each.wait_reporter.whole(is_current=each.is_metering) for each in self._metered()]

    def take_wait_reports(self) -> list[WaitReport]:
        """Those that have become due in the ticks since the last call."""
        due, self._due_waits = self._due_waits, {}
        return list(due.values())

    def _metered(self) -> Iterator[ClusterEngine]:
        return (self.cluster(name) for name, stored in self.state.clusters.items() if stored.meter.since)

    def take_changed_profiles(self) -> list[ClusterProfile]:
        """Those that changed since the last call, in more than a few seconds. They go before a record's diagnoses."""
        changed, self._changed_profiles = self._changed_profiles, {}
        return list(changed.values())

    def _tick_cluster(self, name: str, cluster: ClusterEngine, time: float, step: float) -> list[Diagnosis]:
        stored, telemetry = cluster.stored, cluster.telemetry
        if stored.idle_for == 0 and (present := cluster.state.present):
            before = stored.clock_offset.seconds or 0.0
            stored.clock_offset.measure(present, time)
            if stored.clock_offset.seconds != before:
                self._note_profile(name, cluster)
        # A collector that is not listened to is not silent.
        revised = cluster.pass_time(0.0 if stored.paused_for > 0 else step)
        stored.paused_for = max(stored.paused_for - step, 0.0)
        if report := cluster.wait_reporter.take_due(is_current=cluster.is_metering):
            self._due_waits[name] = report
        is_retired = not self._policy.retired.isdisjoint((name, _namesake(name, stored.uid)))
        if is_retired or (telemetry.state.shared_name and telemetry.is_silent()):
            revised += self._close(name, "retired")
        elif _stands_for_refusals(name):
            revised += [] if telemetry.is_refusing() else self._close(name, "expired")
        elif not telemetry.state.collectors and stored.idle_for >= telemetry.policy.saved_input_expiry:
            revised += self._close(name, "expired")
        return revised

    def _has_room_for(self, name: str, is_alike: Callable[[str], bool], most: int) -> bool:
        return name in self.state.clusters or sum(map(is_alike, self.state.clusters)) < most

    def _note_loss(self, cluster: ClusterEngine, detail: str, *, is_fresh_start: bool = False) -> PipelineLoss:
        cluster.state.has_just_missed = True
        time = cluster.state.clock or self.state.last_tick or 0.0
        return cluster.telemetry.note_pipeline_loss(time, detail, is_fresh_start=is_fresh_start)

    def _note_profile(self, name: str, cluster: ClusterEngine) -> None:
        profile, before = cluster.profile(), self._profiles.get(name)
        if before is None or structs.replace(before, time=profile.time) != profile or _is_stale(before, cluster):
            self._profiles[name] = self._changed_profiles[name] = profile

    def _close(self, name: str, resolution: Resolution) -> list[Diagnosis]:
        """It asks nothing of the detectors, whose state may be what has failed."""
        stored = self.state.clusters.pop(name, None)
        if stored is None:
            return []
        self._running.pop(name, None)
        self._profiles.pop(name, None)
        self._changed_profiles[name] = ClusterProfile(cluster=name, live=stored.state.present is not None, gone=True)
        ended = []
        for episode, last in _publications(stored):
            if last.finding.ended is None:
                ended.append(last.ended(stored.state.clock, resolution).as_diagnosis(name, episode.minted_as))
            self.state.revision_floor = max(self.state.revision_floor, last.revision + 1)
        return ended


def _namesake(name: str, uid: str | None) -> str:
    return f"{name}~{(uid or '')[:8]}"


def _stands_for_refusals(name: str) -> bool:
    return name.endswith(_REFUSED)


def _publications(stored: StoredCluster) -> Iterator[tuple[Episode, Publication]]:
    episodes = (episode for _, state in sorted(stored.detectors.items()) for episode in state.episodes.values())
    return ((episode, episode.publication) for episode in episodes if episode.publication)


def _is_stale(profile: ClusterProfile, cluster: ClusterEngine) -> bool:
    lag = cluster.state.clock - (profile.time or 0.0)
    if not profile.live or lag < _PROFILE_LAG_WHILE_FIRING:
        return False
    return lag >= _PROFILE_LAG or any(entry.is_firing for entry in cluster.ledger.entries.values())
