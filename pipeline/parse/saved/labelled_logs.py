"""Several programs' logs in one text, each under a line that names it."""

from collections.abc import Callable, Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.components import is_scheduler_container
from pipeline.parse.envelopes import Line, peel
from pipeline.parse.klog import STAMP

_DUMPED = lazy_pattern(r"==== (START|END) logs for container (\S+) of pod (\S+)/(\S+) ====")
# `minikube logs`, which once put a star before every line, and `tail` of several files.
_HEADING = lazy_pattern(r"(?:\* )?==> (.{1,300}) <==\s*$")
_STAMP = lazy_pattern(STAMP)


def take_labelled_logs(rows: list[str], first_line: int, trusts: Callable[[str], bool]) -> Iterator[Line]:
    """Yields the schedulers' lines, and blanks those and the other programs' in `rows`."""
    yield from _take_dumped(rows, first_line, trusts)
    yield from _take_headed(rows, first_line)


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
