"""The two state machines that a partition can feed: that of its clusters, and that of the whole fleet."""

import logging
from typing import Any, ClassVar, NamedTuple

from pipeline import metrics
from pipeline.engine import Engine, EngineState
from pipeline.engine.clusters import SetAside
from pipeline.fleet.stage import FleetStage, FleetState
from pipeline.model import wire
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import digest_of
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.model.wait_figures import WaitReport
from pipeline.model.wire import FleetItem, OnSkipped, Telemetry, Tick, decode_fleet, decode_telemetry
from pipeline.stream.signing import RefusedRecord
from pipeline.waits.samples import WaitSamples

logger = logging.getLogger(__name__)


class Output(NamedTuple):
    diagnoses: list[Diagnosis]
    for_fleet: list[FleetItem]


class Clusters:
    state_type: ClassVar[Any] = EngineState

    def __init__(self, policy: FleetPolicy, state: EngineState | None, repeat_seconds: float | None = None) -> None:
        self._engine = Engine(policy, state)
        self.state = self._engine.state

    def decode(self, value: bytes | None, on_skipped: OnSkipped) -> Telemetry:
        return decode_telemetry(value, on_skipped)

    def apply(self, message: Any) -> Output:
        if isinstance(message, Tick):
            revised = self._engine.tick(message.time)
        else:
            late_before = self._late_lines(message.cluster)
            revised = self._engine.apply(message)
            if (late := self._late_lines(message.cluster) - late_before) > 0:
                metrics.LATE_LINES.inc(late)
            metrics.count_processed(message, self._engine.unknown_errors)
        return self._output(revised)

    def apply_or_set_aside(self, record: Record) -> Output:
        return self._output(self._engine.apply_or_set_aside(record))

    def standing(self) -> Output:
        """The open diagnoses, and the digests and profiles that the fleet stage needs."""
        return _with_digests(self.open_diagnoses(), [*self._engine.profiles(), *self._engine.wait_reports()])

    def open_diagnoses(self) -> list[Diagnosis]:
        return self._engine.open_diagnoses()

    def wait_samples(self) -> list[WaitSamples]:
        return self._engine.wait_samples()

    def note_failed(self, message: Any) -> Output:
        return self._output(self._engine.note_failed(message))

    def note_missed(self, detail: str) -> None:
        self._engine.note_missed(detail)

    def note_refused(self, record: RefusedRecord) -> None:
        self._engine.note_refused(record.cluster, record.why)

    def note_unreadable(self, clusters: list[str]) -> None:
        """The state of these clusters could not be read from the snapshot."""
        for name in clusters:
            self._engine.set_aside(name, None)

    def drop_unstorable(self) -> Output:
        ended = []
        for name, cluster in list(self.state.clusters.items()):
            try:
                wire.encode("cluster", cluster)
            except TypeError as error:
                ended += self._engine.set_aside(name, error)
        return self._output(ended)

    def _output(self, revised: list[Diagnosis]) -> Output:
        report_set_aside(self._engine.set_aside_clusters)
        return _with_digests(revised, [*self._engine.take_changed_profiles(), *self._engine.take_wait_reports()])

    def _late_lines(self, name: str) -> int:
        return self._engine.cluster(name).too_late if name in self.state.clusters else 0


class Fleet:
    state_type: ClassVar[Any] = FleetState

    def __init__(self, policy: FleetPolicy, state: FleetState | None, repeat_seconds: float | None = None) -> None:
        self._stage = FleetStage(policy, state, with_watchdog=True, repeat_seconds=repeat_seconds)

    @property
    def state(self) -> FleetState:
        return self._stage.state

    def decode(self, value: bytes | None, on_skipped: OnSkipped) -> FleetItem | Tick:
        return decode_fleet(value)

    def apply(self, message: Any) -> Output:
        if isinstance(message, WaitReport):
            # It is on this topic for `serve`.
            return Output([], [])
        if not isinstance(message, Tick):
            return Output(self._stage.apply(message), [])
        try:
            return Output(self._stage.tick(message.time), [])
        except MemoryError:
            raise
        except Exception as error:
            return self._start_afresh(error)

    def standing(self) -> Output:
        return Output(self.open_diagnoses(), [])

    def open_diagnoses(self) -> list[Diagnosis]:
        return self._stage.open_diagnoses()

    def wait_samples(self) -> list[WaitSamples]:
        return []

    # A loss needs no record in this stage, because the workers repeat every open diagnosis.

    def note_failed(self, message: Any) -> Output:
        return Output([], [])

    def note_missed(self, detail: str) -> None:
        pass

    def note_refused(self, record: RefusedRecord) -> None:
        pass

    def note_unreadable(self, clusters: list[str]) -> None:
        pass

    def drop_unstorable(self) -> Output:
        return self._start_afresh(None)

    def _start_afresh(self, error: Exception | None) -> Output:
        metrics.SET_ASIDE.labels("fleet").inc()
        logger.error("dropped the state of the fleet stage, which starts afresh", exc_info=error)
        self._stage.state = FleetState()
        return Output([], [])


Stage = Clusters | Fleet


def _with_digests(diagnoses: list[Diagnosis], profiles: list[FleetItem]) -> Output:
    # Profiles go first, so that a new member's version is known when it joins an incident.
    return Output(diagnoses, [*profiles, *filter(None, map(digest_of, diagnoses))])


def report_set_aside(pending: list[SetAside]) -> None:
    """Reports each cluster, and empties the list."""
    for cluster, error in pending:
        metrics.SET_ASIDE.labels("cluster").inc()
        logger.error("dropped the state of the cluster %.200s, which starts afresh", cluster, exc_info=error)
    pending.clear()
