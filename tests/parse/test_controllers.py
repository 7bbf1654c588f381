"""Whether a Deployment with no available replica has ever had one, by the conditions that its controller writes."""

import pytest

from pipeline.parse.controllers import read_status

CREATED, LATER = "2026-03-02T08:00:00Z", "2026-03-02T09:00:00Z"


@pytest.mark.parametrize(
    ("progress", "available", "since", "has_run"),
    [
        ("ReplicaSetUpdated", "False", CREATED, False),
        ("ProgressDeadlineExceeded", "False", CREATED, False),
        ("NewReplicaSetAvailable", "False", LATER, True),
        # A Recreate rollout of one that ran, and one replica with maxUnavailable: 1. The age of their pods decides.
        ("ReplicaSetUpdated", "False", LATER, None),
        ("ReplicaSetUpdated", "True", CREATED, None),
    ],
)
def test_a_deployment_has_not_run_if_it_has_been_unavailable_since_its_creation(progress, available, since, has_run):
    conditions = [
        {"type": "Progressing", "reason": progress},
        {"type": "Available", "status": available, "lastTransitionTime": since},
    ]
    item = {"metadata": {"creationTimestamp": CREATED}, "spec": {}, "status": {"conditions": conditions}}
    assert read_status("Deployment", item, {"source": "api"}, deleted=False).has_run is has_run
