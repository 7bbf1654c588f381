"""The rows of `kubectl get` and of k9s, with or without a header: pods, claims and cluster operators."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Claim, Condition, KubernetesObject, Pod
from pipeline.model.times import MINUTE, UNDATED_NOW
from pipeline.model.workloads import PodRef
from pipeline.parse.fields import Json
from pipeline.parse.objects import NO_MESSAGE
from pipeline.parse.reporters import kubelet, scheduler_pods
from pipeline.parse.saved.event_rows import AGE, seconds_of
from pipeline.parse.saved.reading import Prose

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_GAP = r"[ \t]{1,200}"
# k9s has a column with a dot for port forwards, and once had the restarts before the status.
_POD_ROW = lazy_pattern(
    rf"(?:^[ \t]{{0,20}}(?P<namespace>[a-z0-9][a-z0-9-]{{0,62}}){_GAP}|(?<!\S))(?:pods?/|po/)?(?P<name>{_NAME}){_GAP}"
    rf"(?:[\u25cf\u24bb]{_GAP})?(?P<ready>\d{{1,3}})/(?P<containers>\d{{1,3}})\S?{_GAP}(?:\d{{1,6}}\S?{_GAP})?"
    rf"(?:Init:)?(?P<status>[A-Z][\w./-]{{3,100}}|\d/\d)(?::\d{{1,3}})?(?:{_GAP}(?P<restarts>\d{{1,6}})\S?"
    rf"(?: \((?P<ago>{AGE}) ago\))?)?"
    rf"(?:{_GAP}(?P<age>{AGE})(?!\S)(?:{_GAP}(?:<none>|[\d.:a-f]{{7,45}}){_GAP}(?P<node>{_NAME}))?)?",
    re.MULTILINE,
)
_HAS_READY_COLUMN = lazy_pattern(r"\s\d{1,3}/\d{1,3}\S?[ \t]")
_OPERATOR_ROW = lazy_pattern(
    rf"(?<!\S)kube-scheduler{_GAP}(?:\d\S{{1,80}}{_GAP})?(True|False|Unknown){_GAP}\w+{_GAP}(True|False|Unknown)"
    rf"{_GAP}{AGE}(?:{_GAP}(.*))?"
)
_ORDINARY = ("Running", "Completed", "Terminating", "ContainerCreating", "PodInitializing", "Evicted", "Unknown")
# The kubelet waits up to five minutes between restarts, and a container can be up for a moment in between.
_CRASH_LOOP_PAUSE = 6 * MINUTE
_MANY_RESTARTS = 3
_CLAIM_HEADER = lazy_pattern(r"NAME\s{1,300}STATUS\s{1,30}VOLUME\s{1,300}CAPACITY\b")
_CLAIM_ROW = lazy_pattern(
    r"\s{0,20}(?:(?P<namespace>[a-z0-9][a-z0-9-]{0,62})\s{1,200})?(?P<kind>persistentvolumeclaim/|pvc/)?"
    r"(?P<name>[a-z0-9][a-z0-9.-]{0,252})\s{1,300}(?P<status>Pending|Bound|Lost|Terminating)\s"
)


class PodTables(NamedTuple):
    rows: int
    objects: list[KubernetesObject]
    # The Pending pods. The table does not say whether a scheduler has refused them.
    pending: list[Pod]


def read_pod_tables(prose: Prose) -> PodTables:
    # `kubectl get pods --watch` prints a pod again whenever it changes.
    rows = {PodRef(row["namespace"], row["name"]): row for row in _pod_rows(prose.text)}
    objects: list[KubernetesObject] = []
    pending: list[Pod] = []
    for pod, row in rows.items():
        where, status = prose.where(row.start("name"), pod.namespace, pod.name), row["status"]
        created = UNDATED_NOW - (seconds_of(row["age"]) or 0.0)
        if status == "Pending" and not row["node"]:
            pending.append(Pod(**where, created=created, time=created, state="refused", message=NO_MESSAGE))
        elif status == "SchedulingGated" and not row["node"]:
            objects.append(Pod(**where, created=created, time=created, state="gated"))
        elif condition := _condition(row, where, created):
            objects.append(condition)
    operators = list(_OPERATOR_ROW.finditer(prose.text)) if "kube-scheduler " in prose.text else []
    objects += [_operator(row, prose.where(row.start(), name="kube-scheduler")) for row in operators[-1:]]
    return PodTables(len(rows) + len(operators), objects, pending)


def _pod_rows(text: str) -> Iterator[re.Match[str]]:
    for row in _POD_ROW.finditer(text) if _HAS_READY_COLUMN.search(text) else ():
        status = row["status"]
        is_known = status in (*_ORDINARY, "Pending", "SchedulingGated") or status in scheduler_pods.FAILING_STATES
        if row["restarts"] or is_known or kubelet.is_rejection(status, ""):
            yield row


def _condition(row: re.Match[str], where: Json, created: float) -> Condition | None:
    status = row["status"]
    condition = Condition(**where, kind="Pod", time=created, state="failing", reason=status)
    if kubelet.is_rejection(status, "") and status != "NodeShutdown":
        condition.node = row["node"]
        return condition
    condition.scheduler, condition.time = scheduler_pods.scheduler_run_by(condition.ref), UNDATED_NOW
    if not condition.scheduler:
        return None
    if status in scheduler_pods.FAILING_STATES:
        return condition
    if status != "Running":
        return None
    is_ready = row["ready"] == row["containers"]
    since_restart = seconds_of(row["ago"])
    restarted_lately = since_restart is not None and since_restart < _CRASH_LOOP_PAUSE
    if int(row["restarts"] or 0) >= _MANY_RESTARTS and (restarted_lately or not is_ready):
        condition.reason, condition.message = "Restarting", f"it has been restarted {row['restarts']} times"
        return condition
    condition.state = "cleared"
    return condition if is_ready else None


def _operator(row: re.Match[str], where: Json) -> Condition:
    found = Condition(**where, kind="ClusterOperator", time=UNDATED_NOW, state="cleared", message=row[3] or "")
    if row[1] == "False" or row[2] == "True":
        found.state, found.reason = "failing", "Available" if row[1] == "False" else "Degraded"
    return found


def read_claim_tables(prose: Prose) -> Iterator[Claim]:
    """The Pending claims. A row counts only under a header or with its kind, since any object can have a phase."""
    offset, is_under_header = 0, False
    for line in prose.text.split("\n") if "Pending" in prose.text else ():
        row = _CLAIM_ROW.match(line)
        if row and row["status"] == "Pending" and (is_under_header or row["kind"]):
            yield Claim(**prose.where(offset, row["namespace"], row["name"]), time=UNDATED_NOW, state="pending")
        is_under_header = bool((row and is_under_header) or _CLAIM_HEADER.search(line))
        offset += len(line) + 1
