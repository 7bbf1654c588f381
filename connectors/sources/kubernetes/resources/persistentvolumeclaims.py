"""Volume claims. A pending one says why its pods wait."""

from connectors.sources.kubernetes.changes import Obstacles
from connectors.sources.kubernetes.resource import VOLUMES, Resource, Use

_USE = Use("knowing when a claim is bound or deleted", Obstacles)
RESOURCE = Resource("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims", (_USE, VOLUMES))
