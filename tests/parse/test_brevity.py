from pipeline.model.records import Condition, Event, Pod, WorkloadStatus
from pipeline.parse.brevity import brief

DENIAL = 'pods "web-" is forbidden: admission webhook "a.example.com" denied the request: ' + "the pod's spec " * 500
VERDICT = "0/200 nodes are available: " + ", ".join(f"1 node(s) had untolerated taint {{t{n}: }}" for n in range(200))
ABOUT = {"source": "a", "namespace": "shop", "name": "web"}


def event(kind, reason, message):
    return Event(**ABOUT, kind=kind, reason=reason, message=message, reporter=None, first_time=1, time=1)


def test_a_denial_keeps_only_what_is_quoted():
    condition = Condition(**ABOUT, kind="ReplicaSet", time=1, state="failing", message=DENIAL)
    status = WorkloadStatus(**ABOUT, kind="Deployment", creation_error=DENIAL)
    kept = DENIAL[:1199] + "…"
    assert brief(event("ReplicaSet", "FailedCreate", DENIAL)).message == brief(condition).message == kept
    assert brief(status).creation_error == kept


def test_a_message_stays_whole_if_the_engine_reads_its_end():
    flavors = "; ".join(f"insufficient quota for cpu in flavor f{n}, request > maximum capacity" for n in range(30))
    queued = f"couldn't assign flavors to pod set main: {flavors}; insufficient unused quota for cpu in flavor last"
    for part in (
        event("Pod", "FailedScheduling", VERDICT),
        Pod(**ABOUT, created=1, time=1, state="refused", message=VERDICT),
        Condition(**ABOUT, kind="Workload", time=1, state="failing", reason="Pending", message=queued),
    ):
        assert brief(part) == part
