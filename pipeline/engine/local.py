"""Both stages in one process: what `diagnose` and `watch` run in place of the stream."""

from pipeline.engine.clusters import Engine
from pipeline.fleet.stage import FleetStage, FleetState
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import ClusterProfile, Digest, digest_of
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.stored.format import EngineState


class LocalEngine:
    def __init__(self, policy: FleetPolicy, state: EngineState | None = None, fleet: FleetState | None = None) -> None:
        self._clusters = Engine(policy, state)
        self._fleet = FleetStage(policy, fleet)
        self.state, self.fleet_state = self._clusters.state, self._fleet.state
        self.unknown_errors = self._clusters.unknown_errors
        self.wait_samples, self.wait_reports = self._clusters.wait_samples, self._clusters.wait_reports
        self.set_aside_clusters = self._clusters.set_aside_clusters

    def apply(self, record: Record) -> list[Diagnosis]:
        return self._with_fleet(self._clusters.apply(record))

    def apply_or_set_aside(self, record: Record) -> list[Diagnosis]:
        """For a host that has no earlier state to go back to, and must go on with its other clusters."""
        return self._with_fleet(self._clusters.apply_or_set_aside(record))

    def tick(self, time: float) -> list[Diagnosis]:
        return self._fleet.tick(time) + self._with_fleet(self._clusters.tick(time))

    def retire(self, cluster: str) -> list[Diagnosis]:
        return self._with_fleet(self._clusters.retire(cluster))

    def open_diagnoses(self) -> list[Diagnosis]:
        return self._fleet.open_diagnoses() + self._clusters.open_diagnoses()

    def profiles(self) -> list[ClusterProfile]:
        return self._clusters.profiles()

    def _with_fleet(self, revised: list[Diagnosis]) -> list[Diagnosis]:
        """An incident goes before the member that opens it, so that it is there to hold that member's page back."""
        items: list[ClusterProfile | Digest] = [*self._clusters.take_changed_profiles()]
        items += filter(None, map(digest_of, revised))
        return [incident for item in items for incident in self._fleet.apply(item)] + revised
