"""The rows of `kubectl get` and of k9s, with or without a header: pods, claims and cluster operators."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Condition
from pipeline.model.times import MINUTE, UNDATED_NOW
from pipeline.model.workloads import workload_of
from pipeline.parse.fields import Json
from pipeline.parse.reporters import kubelet, scheduler_pods
from pipeline.parse.saved.event_rows import AGE, seconds_of
from pipeline.parse.saved.kubectl.columns import read_columns
from pipeline.parse.saved.kubectl.nodes import node_rows
from pipeline.parse.saved.kubectl.printed import PodState, Printed
from pipeline.parse.saved.prompts import CHANGING_COMMAND
from pipeline.parse.saved.reading import Prose
from pipeline.parse.saved.sections import Section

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
_POD_TABLE = lazy_pattern(
    r"NAME {1,300}READY {1,30}STATUS {1,100}RESTARTS.{0,300}"
    r"((?:\n[ \t]{0,40}(?!.{0,100}(?:[$#] |kubectl ))[a-z0-9.\u2026].*)+)"
)
_GET_ALL_PODS = lazy_pattern(
    r"\w+(?: +(?:get|po|pods?|all|-A|--all-namespaces|--show-labels|-o[ =]?wide|(?:-n|--namespace|--context)[ =]\S+))+"
)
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


def read_tables(prose: Prose, sections: list[Section]) -> tuple[list[Printed], list[Condition]]:
    """What the rows show of objects, and of a scheduler's pod or a rejected one."""
    offsets, text = [section.offset for section in sections], prose.text

    def section_at(offset: int) -> Section:
        return sections[bisect_right(offsets, offset) - 1]

    rows = [*read_columns(prose), *_claim_rows(prose)]
    for offset, name, item, age in node_rows(text):
        rows.append(
            (offset, Printed("Node", prose.source, prose.line_at(offset), None, name, item, age, None, True, True))
        )
    conditions: list[Condition] = []
    # `kubectl get pods --watch` prints a pod again whenever it changes.
    latest = {(row["namespace"], row["name"]): row for row in _pod_rows(text)}
    # A table says nothing of the pods that a later command made.
    changed_at = max((command.start() for command in CHANGING_COMMAND.finditer(text)), default=0) if latest else 0
    tables = (table for table in _POD_TABLE.finditer(text) if table.start() >= changed_at)
    listed = [table.span(1) for table in tables if _is_whole_list(table, section_at(table.start()))]
    edges = [edge for span in listed for edge in span]
    for (namespace, name), row in latest.items():
        offset, age = row.start("name"), seconds_of(row["age"])
        pod = Printed("Pod", prose.source, prose.line_at(offset), namespace, name, age=age, pod_state=_state(row))
        pod.is_listed = bool(bisect_right(edges, offset) % 2)
        pod.item = {"spec": {"nodeName": row["node"]}} if row["node"] else {}
        rows.append((offset, pod))
        conditions += filter(None, [_condition(row, prose.where(offset, namespace, name), UNDATED_NOW - (age or 0.0))])
    for offset, each in rows:
        each.namespace = each.namespace or (section_at(offset).namespace if section_at(offset).command else None)
    operators = list(_OPERATOR_ROW.finditer(text)) if "kube-scheduler " in text else []
    conditions += [_operator(row, prose.where(row.start(), name="kube-scheduler")) for row in operators[-1:]]
    return [each for _, each in rows], conditions


def _state(row: re.Match[str]) -> PodState:
    if row["node"] or row["status"] not in ("Pending", "SchedulingGated"):
        return "bound"
    return "pending" if row["status"] == "Pending" else "gated"


def _is_whole_list(table: re.Match[str], section: Section) -> bool:
    """People filter a table, and cut rows out of it. One pod, or those of one workload, may have been asked for."""
    rows = [_POD_ROW.search(line) for line in table[1].strip("\n").split("\n")]
    workloads = {workload_of(row["namespace"], row["name"]) for row in rows if row}
    is_asked_for_all = bool(_GET_ALL_PODS.fullmatch(section.command.strip()))
    return all(rows) and (is_asked_for_all or (not section.command and len(workloads) > 1))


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


def _claim_rows(prose: Prose) -> Iterator[tuple[int, Printed]]:
    """The Pending claims, even if out of line. A row needs a header or its kind, since any object has a phase."""
    offset, is_under_header = 0, False
    for line in prose.text.split("\n") if "Pending" in prose.text else ():
        row = _CLAIM_ROW.match(line)
        if row and row["status"] == "Pending" and (is_under_header or row["kind"]):
            where = prose.source, prose.line_at(offset), row["namespace"], row["name"]
            yield offset, Printed("PersistentVolumeClaim", *where, {"status": {"phase": "Pending"}}, is_inferred=True)
        is_under_header = bool((row and is_under_header) or _CLAIM_HEADER.search(line))
        offset += len(line) + 1
