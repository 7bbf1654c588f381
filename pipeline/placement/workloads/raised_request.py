"""A Deployment whose latest revision requests more than the one before."""

from collections.abc import Set
from typing import NamedTuple

from pipeline.model.commands import kubectl
from pipeline.model.records import RecentChange
from pipeline.placement.objects.controllers import Controller
from pipeline.placement.objects.quantities import describe_number, resource_name
from pipeline.placement.snapshot import Snapshot


class RaisedRequest(NamedTuple):
    deployment: Controller
    change: RecentChange
    # The ReplicaSet of the revision before.
    former: Controller

    @property
    def advice(self) -> str:
        undo = f"If the Deployment {self.deployment.key} does not need its raised request, roll it back."
        return f"{undo} Risk: that also takes back the revision's other changes, such as its image."

    @property
    def command(self) -> str:
        name, namespace = self.deployment.name, self.deployment.namespace
        return kubectl("rollout", "undo", "deployment", name, to_revision=self.former.revision, namespace=namespace)


def raised_request(cluster: Snapshot, namespace: str, replica_set: str, resources: Set[str]) -> RaisedRequest | None:
    """None unless this is the Deployment's latest ReplicaSet, and it has raised one of these resources."""
    latest = cluster.controller("ReplicaSet", namespace, replica_set)
    deployment = latest and cluster.controller("Deployment", namespace, latest.owner[1])
    if not latest or not deployment or deployment.strategy.is_paused:
        return None
    *earlier, last = cluster.replica_sets.get(deployment.key, [None])
    if last is not latest or not earlier or not (former := earlier[-1]):
        return None
    for name in sorted(resources):
        if (now := latest.requests.get(name, 0)) > (before := former.requests.get(name, 0)):
            amounts = f"from {describe_number(name, before)} to {describe_number(name, now, up=True)}"
            what = f"The {resource_name(name)} request of {deployment.key} was raised {amounts}"
            return RaisedRequest(deployment, RecentChange(what, latest.created or None, deployment.manager), former)
    return None
