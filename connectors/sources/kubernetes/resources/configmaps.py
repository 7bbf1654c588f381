"""cluster-autoscaler's status, which names its node groups. No other ConfigMap is read."""

from connectors.sources.kubernetes.changes import ChangeReader
from connectors.sources.kubernetes.resource import GROWTH, Resource, Use
from pipeline.parse.autoscaler_status import STATUS_CONFIG_MAP


class AutoscalerStatuses(ChangeReader):
    is_optional = True


_USE = Use("the names of full node groups, and machines that do not join", AutoscalerStatuses)
RESOURCE = Resource("ConfigMap", "/api/v1/configmaps", (_USE, GROWTH), name=STATUS_CONFIG_MAP)
