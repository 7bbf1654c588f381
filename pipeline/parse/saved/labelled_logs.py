"""Several programs' logs in one text, each under a line that names it."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.components import is_another_components_log, is_scheduler_container
from pipeline.parse.envelopes import Line, peel
from pipeline.parse.klog import STAMP
from pipeline.parse.reporters.dispatch import read_other_programs_line
from pipeline.parse.saved.prompts import COMMAND

_DUMPED = lazy_pattern(r"==== (START|END) logs for container (\S+) of pod (\S+)/(\S+) ====")
# `minikube logs`, which once put a star before every line, and `tail` of several files.
_HEADING = lazy_pattern(r"(?:\* )?==> (.{1,300}) <==\s*$")
_STAMP = lazy_pattern(STAMP)
_LOGS_OF = lazy_pattern(
    r" logs (?:(?:-[nc]|--namespace|--container|--tail|--since) \S+ +|-\S+ +)*([a-z0-9][a-z0-9./-]*)"
)


def take_labelled_logs(rows: list[str], first_line: int, trusts: Callable[[str], bool]) -> Iterator[Line]:
    """Yields the schedulers' lines, and blanks those and the other programs' in `rows`."""
    yield from _take_dumped(rows, first_line, trusts)
    yield from _take_headed(rows, first_line)
    _drop_other_pods_logs(rows)


def _take_dumped(rows: list[str], first_line: int, trusts: Callable[[str], bool]) -> Iterator[Line]:
    """`kubectl cluster-info dump` puts every container's log between two marker lines."""
    pod, is_wanted = None, False
    for index, row in enumerate(rows):
        marker = _DUMPED.search(row) if "==== " in row else None
        if pod and is_wanted and not marker:
            yield Line(first_line + index, row, replica=pod, is_logged=True)
        if pod or marker:
            rows[index] = ""
        if marker:
            pod = marker[4] if marker[1] == "START" else None
            is_wanted = is_scheduler_container(marker[4], marker[2]) and trusts(marker[3])


def _take_headed(rows: list[str], first_line: int) -> Iterator[Line]:
    headings = {index: found[1] for index, row in enumerate(rows) if "==> " in row and (found := _HEADING.match(row))}
    # The headings say nothing if none of them is named like a scheduler.
    if not any(map(is_scheduler_container, headings.values())):
        return
    name = None
    for index, row in enumerate(rows):
        name = headings.get(index, name)
        if name is None or index in headings:
            continue
        rows[index] = row.removeprefix("* ")
        if is_scheduler_container(name):
            if line := peel(first_line + index, rows[index]):
                yield line._replace(replica=name, is_logged=True)
            rows[index] = ""
        elif _STAMP.search(row[:200]):
            rows[index] = ""


def _drop_other_pods_logs(rows: list[str]) -> None:
    """In a terminal session, `kubectl logs` names the pod whose lines follow."""
    commands = [index for index, row in enumerate(rows) if not _STAMP.search(row[:200]) and COMMAND.search(row[:200])]
    for start, end in pairwise([*commands, len(rows)]):
        pod, output = _LOGS_OF.search(rows[start][:500]), "\n".join(rows[start:end])
        is_pod = pod and re.search("kubectl|oc |k ", rows[start])
        if is_pod and is_another_components_log(output, "logs.txt", is_named=False):
            rows[start + 1 : end] = [row if read_other_programs_line(row) else "" for row in rows[start + 1 : end]]
