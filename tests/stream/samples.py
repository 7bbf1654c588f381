from datetime import UTC, datetime

from pipeline.model.diagnosis import Diagnosis, Evidence, Fix, Subject

STARTED = datetime(2026, 3, 1, 12, 0, 0, 123456, tzinfo=UTC)


def diagnosis(id="one", revision=1, state="firing"):
    return Diagnosis(
        id=id,
        revision=revision,
        cluster="prod",
        scheduler="default-scheduler",
        labels={"team": "shop"},
        kind="failed_scheduling",
        cause="taint",
        state=state,
        resolution=None if state == "firing" else "recovered",
        superseded_by=None,
        severity="warning",
        peak_severity="warning",
        alerting=state == "firing",
        confidence="confirmed",
        subject=Subject("Deployment", "shop", "web"),
        started_at=STARTED,
        updated_at=STARTED,
        ended_at=None,
        summary="3 pods of shop/web tolerate no node's taint.",
        facts={"pod_count": 3, "reasons": {"taint": 2}},
        evidence=[Evidence(STARTED, "events.json", None, "0/2 nodes are available")],
        fixes=[Fix("Add a toleration.")],
        caused_by=None,
        trace_id="0123456789abcdef0123456789abcdef",
    )
