"""The printed fix, applied to the real control plane whose fault it was printed for."""

import pytest

from tests.stream.harness import diagnose

pytestmark = pytest.mark.kubernetes


def test_the_printed_manifest_restores_a_missing_permission(control_plane):
    def missing_permissions():
        diagnoses = diagnose("test", [scheduler.log_path]).values()
        return [each for each in diagnoses if (each["kind"], each["cause"]) == ("rbac_denied", "missing_permission")]

    control_plane.revoke("csinodes")
    scheduler = control_plane.start_scheduler()
    scheduler.wait_until(lambda: scheduler.log.count("csinodes.storage.k8s.io is forbidden") >= 3, "repeated denials")
    (diagnosis,) = scheduler.wait_until(missing_permissions, "a diagnosis")
    assert (diagnosis["state"], diagnosis["severity"]) == ("firing", "critical")
    assert not control_plane.lease_holder()

    control_plane.apply(next(fix["manifest"] for fix in diagnosis["fixes"] if fix["manifest"]))

    scheduler.wait_until(control_plane.lease_holder, "the scheduler to take its lease")
    scheduler.wait_until_leading()
    assert [each["state"] for each in missing_permissions()] == ["resolved"]
    # The log shows only that `list` was denied, but an informer goes on to `watch`.
    question = ("auth", "can-i", "watch", "csinodes", "--as", "system:kube-scheduler")
    assert control_plane.kubectl(*question).strip() == "yes"
