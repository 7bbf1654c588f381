"""Whether each pod of the text has had a verdict, and when. A description has no times or messages: its events do."""

from pipeline.model.dictionaries import grouped
from pipeline.model.records import UNNAMED_SCHEDULER, Condition, Event, KubernetesObject, Pod
from pipeline.model.times import HOUR, UNDATED_NOW, UndatedTime, is_dated
from pipeline.model.workloads import workload_of
from pipeline.parse.events import RUNNING_REASONS, pod_created_by
from pipeline.parse.objects import UNSHOWN
from pipeline.parse.saved.described_events import ROW_STEP
from pipeline.parse.saved.kubectl.printed import PodState, Printed

# A healthy scheduler answers within this time, and the API server keeps events for an hour.
_FIRST_VERDICT, _EVENTS_KEPT = 10.0, 0.9 * HOUR
_PLACED = ("Scheduled", *RUNNING_REASONS)
_ORDINARY = ("SuccessfulCreate", "SuccessfulDelete", "LeaderElection", *_PLACED)


class PodStates:
    def __init__(self, objects: list[Printed], records: list[KubernetesObject], *, has_logs: bool) -> None:
        events = sorted((each for each in records if isinstance(each, Event)), key=lambda event: event.time)
        self._events = grouped((event.ref.key, event) for event in events)
        self._events_of_creation = grouped((pod.key, event) for event in events if (pod := pod_created_by(event)))
        verdicts = [
            each for each in events if each.reason in ("Scheduled", "FailedScheduling") and not is_dated(each.time)
        ]
        self._last_verdict = max((event.first_time for event in verdicts), default=0.0)
        # The tables of events reach back this far. Those of a description are about its own pod alone.
        self._listed_since: dict[str | None, float] = {}
        for event in (each for each in reversed(verdicts) if each.kind == "Pod" and each.reason == "Scheduled"):
            self._listed_since[event.namespace] = event.time
        # A pod's own refusal accounts for the Pending rows of its workload. Anything else may account for them all.
        reasons = [each for each in records if _says_why_pods_wait(each)]
        described = [each for each in objects if each.pod_state in ("refused", "waiting")]
        self._refused = {workload_of(None, each.name).name for each in reasons}
        self._refused |= {workload_of(None, each.name).name for each in described}
        is_general = any(each.pod_state == "waiting" for each in described) or not all(map(_is_of_one_pod, reasons))
        self._is_all_explained = has_logs or is_general or None in self._refused
        self._has_unread_rows = any(each.pod_state == "pending" and self._is_left_out(each) for each in objects)

    def first_heard(self, printed: Printed) -> float:
        key = _key(printed)
        events = (*self._events.get(key, ()), *self._events_of_creation.get(key, ()))
        return min((event.first_time for event in events if not is_dated(event.time)), default=UNDATED_NOW)

    def settle(self, pod: Printed) -> bool:
        """Gives the pod its PodScheduled condition. False if the text shows too little of it."""
        events, metadata, status = self._events_of(pod), pod.item["metadata"], pod.item.setdefault("status", {})
        if pod.pod_state == "pending":
            if self._is_left_out(pod):
                return False
            pod.pod_state = self._state_of_row(pod) or "refused"
        # Running pods would make an all-clear of a table whose Pending row was not read.
        elif pod.pod_state == "bound" and self._has_unread_rows and not (events or pod.is_whole):
            return False
        known = [time for time in (metadata.get("creationTimestamp"), status.get("startTime")) if time]
        created = min(self.first_heard(pod), *known, UNDATED_NOW)
        if pod.pod_state == "waiting" and created < UNDATED_NOW < created + _FIRST_VERDICT:
            return False
        scheduled = {"type": "PodScheduled", "status": "False", "lastTransitionTime": UndatedTime(created - ROW_STEP)}
        if pod.pod_state == "bound":
            # A pod with neither an age nor an event has outlived its events.
            created = created if known or events else UNDATED_NOW - HOUR
            judged = (
                each.time
                for each in events
                if each.reason in ("Scheduled", "FailedScheduling") and not is_dated(each.time)
            )
            time = max(judged, default=status.get("startTime") or created)
            scheduled = {
                "type": "PodScheduled",
                "status": "True",
                "lastTransitionTime": UndatedTime(time + 2 * ROW_STEP),
            }
        elif pod.pod_state == "gated":
            scheduled["reason"] = "SchedulingGated"
        elif refusals := [each.message for each in events if _is_refusal(each)]:
            scheduled["message"] = refusals[-1]
        metadata["creationTimestamp"] = UndatedTime(created)
        status["conditions"] = [*status.get("conditions", ()), *[scheduled] * (pod.pod_state != "waiting")]
        status.setdefault("phase", "Running" if pod.pod_state == "bound" else "Pending")
        may_have_sidecar = "initContainers" in pod.part("spec")
        pod.item[UNSHOWN] = ["the pod's affinity", *["whether an init container is a sidecar"] * may_have_sidecar]
        pod.is_whole &= pod.pod_state is not None
        return True

    def correct(self, record: Pod, pod: Printed) -> None:
        """Takes back what the record would claim beyond the text."""
        if record.state == "refused" and (pod.pod_state is None or any(map(_is_refusal, self._events_of(pod)))):
            # The events are read by themselves, each with its age.
            record.message = ""
        elif record.state == "waiting":
            # Only the default scheduler is known to have stopped, if no pod has had a verdict since.
            created = record.created if record.created < UNDATED_NOW else UNDATED_NOW - 3 * _FIRST_VERDICT
            is_passed_over = self._last_verdict > created + 1
            if is_passed_over and not record.claims:
                record.scheduler = UNNAMED_SCHEDULER
            record.may_wait_silently &= self._last_verdict > 0
        if "SchedulingGated" in str(pod.part("status")) and not record.gates:
            record.gates = None

    def _events_of(self, pod: Printed) -> list[Event]:
        return [event for event in self._events.get(_key(pod), ()) if event.kind in ("Pod", None)]

    def _is_left_out(self, row: Printed) -> bool:
        """Every pod is Pending for a moment."""
        is_explained = self._is_all_explained or workload_of(None, row.name).name in self._refused
        return self._state_of_row(row) is None and (is_explained or (row.age is not None and row.age < _FIRST_VERDICT))

    def _state_of_row(self, pod: Printed) -> PodState | None:
        """A Pending pod may have a node, a refusal, or neither."""
        reasons = {event.reason for event in self._events_of(pod)}
        if reasons:
            return "bound" if reasons.intersection(_PLACED) else "refused" if "FailedScheduling" in reasons else None
        is_covered = self._listed_since.get(pod.namespace, UNDATED_NOW) < UNDATED_NOW - (pod.age or 0.0)
        return "waiting" if is_covered and _FIRST_VERDICT <= (pod.age or 0.0) < _EVENTS_KEPT else None


def _key(printed: Printed) -> str:
    return f"{printed.namespace or ''}/{printed.name or f'{printed.source}:{printed.line}'}"


def _is_refusal(event: Event) -> bool:
    return event.reason == "FailedScheduling" and "karpenter" not in (event.reporter or "")


def _is_of_one_pod(part: KubernetesObject) -> bool:
    return isinstance(part, Pod) or (isinstance(part, Event) and part.reason == "FailedScheduling")


def _says_why_pods_wait(part: KubernetesObject) -> bool:
    if isinstance(part, Condition):
        return part.state == "failing" and part.scheduler is not None
    if isinstance(part, Event):
        return part.reason not in _ORDINARY
    return isinstance(part, Pod) and part.state in ("waiting", "refused")
