"""Routes each record to its cluster, measures silence, and keeps one cluster's failure from the others."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct, structs

from pipeline.correlate.ledger import Ledger
from pipeline.detect.registry import Detectors
from pipeline.detect.telemetry.gap import PipelineLoss
from pipeline.engine.abandoned import abandoned_diagnoses
from pipeline.engine.cluster import ClusterEngine
from pipeline.model.diagnosis import Diagnosis, Resolution
from pipeline.model.policy import FleetPolicy
from pipeline.model.profile import ClusterProfile
from pipeline.model.records import Record

# Ticks come every few seconds. A longer pause means that nothing could get through, which is no collector's fault.
_LONGEST_TICK_STEP = 10.0
# How far the fleet page's time of a live cluster may lag, while something fires there and while nothing does.
_PROFILE_LAG_WHILE_FIRING, _PROFILE_LAG = 10.0, 30.0
# When so many of a cluster's records have failed, it is more likely its state that is at fault.
_MOST_FAILED_RECORDS = 3
# Each failed record costs its whole partition a return to the last snapshot.
_PAUSE_SECONDS = 30.0


class SetAside(NamedTuple):
    cluster: str
    error: Exception | None


class EngineState(Struct, omit_defaults=True):
    clusters: dict[str, ClusterEngine] = {}
    last_tick: float | None = None
    revision_floor: int = 0


class Engine:
    def __init__(
        self, policy: FleetPolicy, state: EngineState | None = None, detectors: type[Detectors] = Detectors
    ) -> None:
        self.state = state or EngineState()
        # The commonest error lines that no wording matched, with numbers blanked out.
        self.unknown_errors: Counter[str] = Counter()
        # For the host to report, and to empty.
        self.set_aside_clusters: list[SetAside] = []
        self._policy = policy
        self._detectors = detectors
        self._profiles: dict[str, ClusterProfile] = {}
        self._changed_profiles: dict[str, ClusterProfile] = {}

    def apply(self, record: Record) -> list[Diagnosis]:
        """The revisions that the record brings about. Saved input yields most of its own at its end.

        If it raises, the cluster's state is half changed: go back to an earlier state, or use `apply_or_set_aside`.
        """
        if record.cluster in self._policy.retired:
            return []
        ended: list[Diagnosis] = []
        name, policy = record.cluster, self._policy.of(record.cluster)
        owner = self.state.clusters.get(name)
        if owner and owner.uid and record.cluster_uid and owner.uid != record.cluster_uid:
            name = f"{name}~{record.cluster_uid[:8]}"
            # A cluster that was rebuilt takes over its name; one that runs beside its namesake is kept apart.
            if owner.detectors.telemetry.is_silent(policy):
                ended = self._close(record.cluster, "retired") + self._close(name, "retired")
                name = record.cluster
        cluster = self.state.clusters.get(name) or self._open(name)
        if cluster.detectors.telemetry.paused_for > 0:
            return ended
        cluster.detectors.telemetry.shared_name = record.cluster if name != record.cluster else None
        revised = cluster.apply(record, policy, self.unknown_errors, self.state.last_tick)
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
        for name, cluster in list(self.state.clusters.items()):
            try:
                revised += self._tick_cluster(name, cluster, time, step)
            except MemoryError:
                raise
            except Exception as error:
                revised += self.set_aside(name, error)
        return revised

    def note_missed(self, detail: str) -> None:
        """Some records never came, and any cluster's may have been among them. The next tick reports it."""
        for cluster in self.state.clusters.values():
            self._note_loss(cluster, detail)

    def note_failed(self, record: Record) -> list[Diagnosis]:
        """In place of a record on which `apply` raised, for a host that has gone back to the state before it."""
        name = self.name_of(record)
        cluster = self.state.clusters.get(name) or self._open(name)
        if record.collector is not None:
            cluster.detectors.telemetry.expect(self.state.last_tick or 0.0)
        loss = self._note_loss(cluster, "schedwatch failed on one of its records, and skipped it")
        loss.failed_records += 1
        return self.set_aside(name, None, with_pause=True) if loss.failed_records >= _MOST_FAILED_RECORDS else []

    def set_aside(self, name: str, error: Exception | None, *, with_pause: bool = False) -> list[Diagnosis]:
        """Drops the cluster's state. What was open expires, and `data_lost` alerts while it is being found again."""
        self.set_aside_clusters.append(SetAside(name, error))
        old = self.state.clusters.get(name)
        ended = self._close(name, "expired")
        if old is None or old.state.more_will_come or old.detectors.telemetry.collectors:
            fresh = self._open(name)
            telemetry = fresh.detectors.telemetry
            if old:
                fresh.ledger.labels, telemetry.shared_name = old.ledger.labels, old.detectors.telemetry.shared_name
            telemetry.expect(self.state.last_tick or 0.0)
            telemetry.paused_for = _PAUSE_SECONDS if with_pause else 0.0
            self._note_loss(fresh, "schedwatch failed on its state, and has started afresh", is_fresh_start=True)
            self._note_profile(name, fresh)
        return ended

    def name_of(self, record: Record) -> str:
        """That under which the state of the record's cluster is kept."""
        namesake = f"{record.cluster}~{(record.cluster_uid or '')[:8]}"
        return namesake if namesake in self.state.clusters else record.cluster

    def open_diagnoses(self) -> list[Diagnosis]:
        return [diagnosis for cluster in self.state.clusters.values() for diagnosis in cluster.open_diagnoses()]

    def profiles(self) -> list[ClusterProfile]:
        return list(map(_profile_of, self.state.clusters.values()))

    def take_changed_profiles(self) -> list[ClusterProfile]:
        """Those that changed since the last call, in more than a few seconds. They go before a record's diagnoses."""
        changed, self._changed_profiles = self._changed_profiles, {}
        return list(changed.values())

    def _tick_cluster(self, name: str, cluster: ClusterEngine, time: float, step: float) -> list[Diagnosis]:
        telemetry = cluster.detectors.telemetry
        policy = self._policy.of(telemetry.shared_name or name)
        if cluster.idle_for == 0 and cluster.state.more_will_come and cluster.state.clock:
            before = telemetry.clock_offset.seconds or 0.0
            telemetry.clock_offset.measure(cluster.state.clock, time)
            if telemetry.clock_offset.seconds != before:
                self._note_profile(name, cluster)
        # A collector that is not listened to is not silent.
        revised = cluster.pass_time(0.0 if telemetry.paused_for > 0 else step, policy)
        telemetry.paused_for = max(telemetry.paused_for - step, 0.0)
        if name in self._policy.retired or (telemetry.shared_name and telemetry.is_silent(policy)):
            revised += self._close(name, "retired")
        elif not telemetry.collectors and cluster.idle_for >= policy.saved_input_expiry:
            revised += self._close(name, "expired")
        return revised

    def _note_loss(self, cluster: ClusterEngine, detail: str, *, is_fresh_start: bool = False) -> PipelineLoss:
        cluster.state.has_just_missed = True
        time = cluster.state.clock or self.state.last_tick or 0.0
        return cluster.detectors.telemetry.note_pipeline_loss(time, detail, is_fresh_start=is_fresh_start)

    def _note_profile(self, name: str, cluster: ClusterEngine) -> None:
        profile, before = _profile_of(cluster), self._profiles.get(name)
        if before is None or structs.replace(before, time=profile.time) != profile or _is_stale(before, cluster):
            self._profiles[name] = self._changed_profiles[name] = profile

    def _open(self, name: str) -> ClusterEngine:
        ledger = Ledger(name, revision_floor=self.state.revision_floor)
        self.state.clusters[name] = ClusterEngine(ledger, detectors=self._detectors())
        return self.state.clusters[name]

    def _close(self, name: str, resolution: Resolution) -> list[Diagnosis]:
        cluster = self.state.clusters.pop(name, None)
        if cluster is None:
            return []
        self._profiles.pop(name, None)
        self._changed_profiles[name] = ClusterProfile(cluster=name, live=cluster.state.more_will_come, gone=True)
        try:
            ended = cluster.close(resolution)
        except MemoryError:
            raise
        except Exception:
            ended = abandoned_diagnoses(cluster.ledger)
        revisions = (entry.revision for entry in cluster.ledger.entries.values())
        self.state.revision_floor = max([self.state.revision_floor, *revisions])
        return ended


def _is_stale(profile: ClusterProfile, cluster: ClusterEngine) -> bool:
    lag = cluster.state.clock - (profile.time or 0.0)
    if not profile.live or lag < _PROFILE_LAG_WHILE_FIRING:
        return False
    return lag >= _PROFILE_LAG or any(entry.is_firing for entry in cluster.ledger.entries.values())


def _profile_of(cluster: ClusterEngine) -> ClusterProfile:
    offset = cluster.detectors.telemetry.clock_offset.seconds
    return structs.replace(cluster.profile(), clock_offset=offset) if offset else cluster.profile()
