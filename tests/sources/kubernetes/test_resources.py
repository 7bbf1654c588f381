"""The declarations of the resources, and what follows from them."""

import json

import pytest

from connectors.sources.kubernetes.resource import Resource, Use
from connectors.sources.kubernetes.resources import BY_KIND, RESOURCES
from pipeline.model.records import Condition
from pipeline.placement.inventory import NAMESPACED, Inventory
from tests.commands.running import run
from tests.services.real_cluster import workload
from tests.sources.support import Following
from tests.system.deploy import roles


def test_the_shipped_roles_and_the_chart_have_the_declared_rights():
    for path, text in roles.generated().items():
        assert path.read_text() == text, "run `python -m tests.system.deploy.roles`"


def test_a_resource_that_is_to_be_watched_needs_a_reader():
    with pytest.raises(TypeError, match="widgets has no reader"):
        Resource("Widget", "/apis/example.com/v1/widgets", (Use("widgets"),))


@pytest.mark.parametrize("kind", [each.kind for each in RESOURCES if each.is_in_inventory or not each.uses])
def test_the_inventory_can_read_each_kind_that_is_declared_for_it(kind):
    inventory = Inventory(is_whole=True)
    inventory.add({"kind": kind, "metadata": {"name": "a"}})
    assert inventory.snapshot().kinds == {kind}


@pytest.mark.kubernetes
def test_each_built_in_resource_is_declared_as_the_server_serves_it(shared_cluster):
    built_in = [each for each in RESOURCES if "*" not in each.path]
    roots = {each.path.rpartition("/")[0] for each in built_in}
    served = {
        f"{root}/{each['name']}": each
        for root in roots
        for each in shared_cluster.apiserver.request("GET", root)["resources"]
    }
    # Older servers have this kind only in an alpha version.
    served.setdefault(BY_KIND["DeviceTaintRule"].path, {"kind": "DeviceTaintRule", "namespaced": False})
    assert {each.path: each.kind for each in built_in} == {each.path: served[each.path]["kind"] for each in built_in}
    kept = [each for each in built_in if each.is_in_inventory]
    assert [each.kind for each in kept if served[each.path]["namespaced"] != (each.kind in NAMESPACED)] == []


@pytest.mark.kubernetes
def test_an_add_on_is_read_in_the_version_that_the_cluster_serves(shared_cluster, kubeconfig):
    shared_cluster.create_node("worker")
    shared_cluster.apply(_OLDER_KUEUE)
    shared_cluster.kubectl("wait", "--for=condition=Established", "crd/workloads.kueue.x-k8s.io")
    shared_cluster.create(workload("Job", "train", "default", spec={"suspend": True}))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}
    queued = {
        "apiVersion": "kueue.x-k8s.io/v1beta1",
        "kind": "Workload",
        "metadata": {"name": "job-train", "ownerReferences": [owner]},
        "status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": "no quota is left"}]},
    }
    shared_cluster.apply(json.dumps(queued))

    assert "no quota is left" in run("explain", "job/train", "--kubeconfig", kubeconfig, "--format=json").out
    with Following(kubeconfig) as following:
        following.wait_for(Condition, name="job-train", state="failing")
        shared_cluster.kubectl("delete", "workloads.kueue.x-k8s.io", "job-train")
        following.wait_for(Condition, name="job-train", state="gone")


_OLDER_KUEUE = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names: {kind: Workload, plural: workloads}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""
