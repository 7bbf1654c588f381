"""The state of a partition's clusters, as it is stored: version 2.

It is plain data, and holds nothing that can be worked out from the rest. Each detector's part is the type of its
`state`. format.txt declares every stored field, and a test fails when these types stop matching it.
"""

from typing import TYPE_CHECKING, Any, TypedDict

from msgspec import Struct, field

from pipeline.kinds.registry import DETECTORS
from pipeline.kinds.telemetry_gap.detector import TelemetryDetector, TelemetryState
from pipeline.paging.maintenance import Maintenance
from pipeline.state.cluster import ClusterState
from pipeline.state.timekeeping import ClockOffset
from pipeline.waits.meter import MeterState

VERSION = 2

if TYPE_CHECKING:
    DetectorStates = dict[str, Any]
else:
    _STATES = {each.stored_name(): each.state_type() for each in DETECTORS}
    DetectorStates = TypedDict("DetectorStates", _STATES, total=False)


class StoredCluster(Struct, omit_defaults=True):
    uid: str | None = None
    state: ClusterState = field(default_factory=ClusterState)
    # Only the detectors that have recorded something are here.
    detectors: DetectorStates = {}
    maintenance: Maintenance = field(default_factory=Maintenance)
    # Above every revision of an earlier life of this cluster, whose ids may come again.
    revision_floor: int = 0
    # By the origin of each log: how many of its entries have been applied, and its source.
    positions: dict[str, tuple[int, str]] = {}
    clock_offset: ClockOffset = field(default_factory=ClockOffset)
    meter: MeterState = field(default_factory=MeterState)
    swept_at: float = 0.0
    # In seconds of ticks: since its last record, and for how long it is still left alone after the engine failed on it.
    idle_for: float = 0.0
    paused_for: float = 0.0

    @property
    def shared_name(self) -> str | None:
        """The name that its collector claims, if another cluster has that already."""
        return self._telemetry.shared_name

    @property
    def is_followed(self) -> bool:
        """Whether a collector reports on it, or is expected to."""
        return self.state.present is not None or bool(self._telemetry.collectors)

    @property
    def _telemetry(self) -> TelemetryState:
        return self.detectors.get(TelemetryDetector.stored_name()) or TelemetryState()


class EngineState(Struct, omit_defaults=True):
    clusters: dict[str, StoredCluster] = {}
    last_tick: float | None = None
    revision_floor: int = 0
