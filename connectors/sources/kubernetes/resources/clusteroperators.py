"""The status of OpenShift's operator for the scheduler."""

from connectors.sources.kubernetes.changes import Obstacles
from connectors.sources.kubernetes.resource import Resource, Use

_USE = Use("the scheduler's operator", Obstacles)
RESOURCE = Resource("ClusterOperator", "/apis/config.openshift.io/*/clusteroperators", (_USE,), name="kube-scheduler")
