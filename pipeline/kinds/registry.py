"""Every detector, and through them every kind. A new kind of diagnosis is one more line here."""

from typing import Any

from pipeline.episodes.detector import Detector
from pipeline.kinds.alert_overflow.detector import OverflowDetector
from pipeline.kinds.api_missing.detector import ApiMissingDetector
from pipeline.kinds.apiserver_unreachable.detector import ApiServerDetector
from pipeline.kinds.auth_failed.detector import AuthDetector
from pipeline.kinds.failed_scheduling.detector import FailedSchedulingDetector
from pipeline.kinds.fleet_incident import FLEET_INCIDENT
from pipeline.kinds.fleet_spread import FLEET_SPREAD
from pipeline.kinds.leader_election.detector import LeaderDetector
from pipeline.kinds.missing_object.detector import MissingObjectDetector
from pipeline.kinds.node_rejected.detector import RejectionDetector
from pipeline.kinds.nodes_unavailable.detector import NodesUnavailableDetector
from pipeline.kinds.pods_not_created.controller_manager import ControllerManagerDetector
from pipeline.kinds.pods_not_created.detector import NotCreatedDetector
from pipeline.kinds.pool_blocked.detector import PoolDetector
from pipeline.kinds.preemption.detector import PreemptionDetector
from pipeline.kinds.provisioning_failed.detector import ProvisioningDetector
from pipeline.kinds.queue_blocked.detector import QueueDetector
from pipeline.kinds.rbac_denied.detector import RbacDetector
from pipeline.kinds.scale_up_blocked.detector import ScaleUpDetector
from pipeline.kinds.scheduler_cache.detector import CacheDetector
from pipeline.kinds.scheduler_config.detector import ConfigDetector, InvalidConfigDetector
from pipeline.kinds.scheduler_crash.detector import CrashDetector
from pipeline.kinds.scheduler_crash.failing_pods import FailingPodDetector
from pipeline.kinds.scheduler_stalled.detector import StalledDetector
from pipeline.kinds.site_rule.detector import LogRuleDetector
from pipeline.kinds.telemetry_gap.detector import TelemetryDetector
from pipeline.kinds.watchdog import WATCHDOG
from pipeline.model.catalog import Catalog

DetectorTypes = tuple[type[Detector[Any]], ...]

# They are reviewed in this order. Where several kinds can explain one finding, an earlier kind's link is preferred.
DETECTORS: DetectorTypes = (
    ApiServerDetector,
    AuthDetector,
    RbacDetector,
    ApiMissingDetector,
    MissingObjectDetector,
    InvalidConfigDetector,
    ConfigDetector,
    CrashDetector,
    FailingPodDetector,
    CacheDetector,
    LeaderDetector,
    StalledDetector,
    FailedSchedulingDetector,
    NodesUnavailableDetector,
    PreemptionDetector,
    ScaleUpDetector,
    PoolDetector,
    ProvisioningDetector,
    QueueDetector,
    NotCreatedDetector,
    ControllerManagerDetector,
    RejectionDetector,
    LogRuleDetector,
    TelemetryDetector,
    OverflowDetector,
)


def catalog_of(detectors: DetectorTypes) -> Catalog:
    return Catalog([*(detector.kind for detector in detectors), FLEET_INCIDENT, FLEET_SPREAD, WATCHDOG])


CATALOG = catalog_of(DETECTORS)
