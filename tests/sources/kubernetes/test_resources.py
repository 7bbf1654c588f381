"""The declarations of the resources, and what follows from them."""

import pytest

from connectors.sources.kubernetes.resource import Resource, Use
from connectors.sources.kubernetes.resources import BY_KIND, RESOURCES
from pipeline.placement.inventory import NAMESPACED, Inventory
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
