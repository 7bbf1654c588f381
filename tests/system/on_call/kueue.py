"""Kueue's objects, written as its controller would."""

from tests.system.on_call.site import named, timestamp

_GROUP, _VERSION = "kueue.x-k8s.io", "v1beta2"
_WORKLOAD = (f"{_GROUP}/{_VERSION}", "Workload")
_SCOPES = {"Workload": "Namespaced", "LocalQueue": "Namespaced", "ClusterQueue": "Cluster", "AdmissionCheck": "Cluster"}


def install(cluster):
    """The kinds have no schema, and their status is written with the rest."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": _VERSION, "served": True, "storage": True, "schema": schema}]
    for kind, scope in _SCOPES.items():
        plural = f"{kind.lower()}s"
        spec = {"group": _GROUP, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions}
        definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
        cluster.create(definition | named(f"{plural}.{_GROUP}"))


def hold_for_a_check(cluster, name, team):
    body = {"apiVersion": _WORKLOAD[0], "kind": "Workload", **named(name, team), "spec": {"queueName": "research"}}
    cluster.create(body | {"status": _status("Pending", "Waiting for capacity", "QuotaReserved")})


def admit(cluster, name, team):
    cluster.patch(*_WORKLOAD, name, {"status": _status("Ready", "", "QuotaReserved", "Admitted")}, team)


def _status(state, message, *conditions):
    now = {"lastTransitionTime": timestamp()}
    return {
        "admission": {"clusterQueue": "shared"},
        "admissionChecks": [{"name": "capacity", "state": state, "message": message} | now],
        "conditions": [{"type": each, "status": "True", "reason": each, "message": ""} | now for each in conditions],
    }
