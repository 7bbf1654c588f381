"""The test control plane itself, which tests of outages and identities rest on."""

import pytest

pytestmark = pytest.mark.kubernetes


def test_objects_and_identities_outlive_an_api_server_restart_and_a_scheduler_places_pods(control_plane):
    kubeconfig = control_plane.service_account_kubeconfig("default", "reader")
    control_plane.create_node("worker")
    control_plane.create_pod("web")

    control_plane.apiserver.kill()
    control_plane.apiserver.start()
    scheduler = control_plane.start_scheduler()

    assert scheduler.wait_until(lambda: control_plane.get("v1", "Pod", "web")["spec"].get("nodeName")) == "worker"
    with pytest.raises(RuntimeError, match='"system:serviceaccount:default:reader" cannot list'):
        control_plane.kubectl("get", "pods", kubeconfig=kubeconfig)
    control_plane.delete("v1", "Pod", "web")
    assert control_plane.get("v1", "Pod", "web") is None
