"""A workload's controller, cut down to how many replicas it wants and has."""

from pipeline.model.records import WorkloadStatus
from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, condition_of, count_of, is_false, is_true, mapping, text_of

CONTROLLER_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob")
# The controller writes a new Deployment's first status within this many seconds.
_FIRST_STATUS = 5.0


def read_status(kind: str, item: Json, where: Json, *, deleted: bool) -> WorkloadStatus | None:
    """None for a manifest that was never applied, and for a ReplicaSet that its Deployment speaks for."""
    metadata, spec, status = mapping(item, "metadata"), mapping(item, "spec"), mapping(item, "status")
    if deleted or metadata.get("deletionTimestamp"):
        return WorkloadStatus(**where, kind=kind, gone=True)
    if kind == "CronJob":
        is_applied = "uid" in metadata or "status" in item
        return WorkloadStatus(**where, kind=kind, suspended=spec.get("suspend") is True) if is_applied else None
    if not status or (kind == "ReplicaSet" and metadata.get("ownerReferences")):
        return None
    if kind == "DaemonSet":
        desired, available = status.get("desiredNumberScheduled"), status.get("numberAvailable")
        existing, updated = desired, status.get("updatedNumberScheduled")
    else:
        # A StatefulSet has had availableReplicas only since 1.22.
        desired, available = spec.get("replicas", 1), status.get("availableReplicas", status.get("readyReplicas"))
        existing, updated = status.get("replicas"), desired
    failure, created = condition_of(item, "ReplicaFailure"), parse_rfc3339(metadata.get("creationTimestamp"))
    is_refused = is_true(failure) and failure.get("reason") == "FailedCreate"
    made = status.get("currentNumberScheduled") if kind == "DaemonSet" else existing
    # In a rolling update the old pods count too, so a Deployment's word is needed that it is not refused.
    has_all_pods = count_of(made) >= count_of(desired) and not is_refused
    return WorkloadStatus(
        **where,
        has_all_pods=has_all_pods,
        missing_pods=max(count_of(desired) - count_of(made), 0) if is_refused or kind != "Deployment" else 0,
        creation_error=text_of(failure.get("message")) if is_refused else "",
        creation_error_since=parse_rfc3339(failure.get("lastTransitionTime")) if is_refused else None,
        kind=kind,
        desired=count_of(desired),
        available=count_of(available),
        is_updating=count_of(existing) > count_of(desired) or count_of(updated) < count_of(desired),
        created=created,
        has_run=_has_run(item, created) if kind == "Deployment" and not count_of(available) else None,
    )


def _has_run(item: Json, created: float | None) -> bool | None:
    """A Deployment keeps NewReplicaSetAvailable until its next rollout, and Available dates its last outage."""
    if condition_of(item, "Progressing").get("reason") == "NewReplicaSetAvailable":
        return True
    available = condition_of(item, "Available")
    since = parse_rfc3339(available.get("lastTransitionTime"))
    if not is_false(available) or since is None or created is None:
        return None
    return False if since - created <= _FIRST_STATUS else None
