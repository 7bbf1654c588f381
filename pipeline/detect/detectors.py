"""Every detector of one cluster. A new kind of diagnosis is one more field here."""

from msgspec import Struct, field, structs

from pipeline.detect.api_missing import ApiMissingDetector
from pipeline.detect.apiserver import ApiServerDetector
from pipeline.detect.auth import AuthDetector
from pipeline.detect.cache import CacheDetector
from pipeline.detect.config import ConfigDetector
from pipeline.detect.crash import CrashDetector
from pipeline.detect.detector import Detector
from pipeline.detect.failed_scheduling import FailedSchedulingDetector
from pipeline.detect.leader import LeaderDetector
from pipeline.detect.missing_object import MissingObjectDetector
from pipeline.detect.rbac import RbacDetector
from pipeline.detect.stalled import StalledDetector
from pipeline.detect.telemetry import TelemetryDetector


class Detectors(Struct):
    apiserver: ApiServerDetector = field(default_factory=ApiServerDetector)
    auth: AuthDetector = field(default_factory=AuthDetector)
    rbac: RbacDetector = field(default_factory=RbacDetector)
    api_missing: ApiMissingDetector = field(default_factory=ApiMissingDetector)
    missing_object: MissingObjectDetector = field(default_factory=MissingObjectDetector)
    config: ConfigDetector = field(default_factory=ConfigDetector)
    crash: CrashDetector = field(default_factory=CrashDetector)
    cache: CacheDetector = field(default_factory=CacheDetector)
    leader: LeaderDetector = field(default_factory=LeaderDetector)
    stalled: StalledDetector = field(default_factory=StalledDetector)
    failed_scheduling: FailedSchedulingDetector = field(default_factory=FailedSchedulingDetector)
    telemetry: TelemetryDetector = field(default_factory=TelemetryDetector)

    def all(self) -> tuple[Detector, ...]:
        return structs.astuple(self)


def _readers() -> dict[type, list[str]]:
    readers: dict[type, list[str]] = {}
    for name, detector in structs.asdict(Detectors()).items():
        for observation in detector.reads:
            readers.setdefault(observation, []).append(name)
    return readers


# For each type of observation, the fields of the detectors that read it.
READERS = _readers()
