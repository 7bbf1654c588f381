"""The report for a terminal: each root cause, its consequences on a timeline, the evidence, and the fix."""

from msgspec import structs
from rich.console import Console
from rich.text import Text

from pipeline.model.diagnosis import Diagnosis, Fix
from pipeline.model.text import counted, printable, shorten
from schedwatch.views import wording
from schedwatch.views.conclusion import Conclusion
from schedwatch.views.facts import is_about_a_workload, replicas_of, worst_first
from schedwatch.views.incidents import Incident, group_incidents

_COLOURS = {"critical": "bold red", "warning": "bold yellow", "info": "bold blue"}
_WIDEST = 120
_MOST_EVIDENCE = 3
_LONGEST_EVIDENCE = 330
# Harmless episodes past this many are only counted; --format json has them all.
_MOST_HARMLESS = 10
# So many waiting workloads are a table.
_FEWEST_ROWS, _MOST_ROWS = 3, 50


class Page:
    """Prints text as text: nothing in it is taken for markup, and no control character gets through."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._width = min(self._console.width, _WIDEST) if self._console.is_terminal else _WIDEST

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Never wrapped, so that a command can be copied."""
        pieces = [(printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts]
        self._console.print(Text.assemble(*pieces), soft_wrap=True)

    def paragraph(self, text: str, indent: int, style: str = "") -> None:
        for line in Text(printable(text)).wrap(self._console, max(self._width - indent, 30)):
            self.line(" " * indent, (line.plain.rstrip(), style))


def print_report(diagnoses: list[Diagnosis], what_was_read: str, conclusion: Conclusion) -> None:
    page = Page()
    known = {diagnosis.id: diagnosis for diagnosis in diagnoses}
    members = {id_ for diagnosis in diagnoses for id_ in diagnosis.facts.get("members", ())}
    incidents = [incident for incident in group_incidents(diagnoses) if incident.root.id not in members]
    harmless = list(filter(wording.is_harmless, incidents))
    left_out = {incident.root.id for incident in harmless[_MOST_HARMLESS:]}
    several_clusters = len({diagnosis.cluster for diagnosis in diagnoses}) > 1
    for incident in incidents:
        if incident.root.id not in left_out:
            _print_incident(page, incident, known, conclusion.ends, name_cluster=several_clusters)
            page.line()
    if left_out:
        page.line(f"Not shown: {counted(len(left_out), 'more harmless episode')}. --format json has them all.")
    page.line((conclusion.headline, "bold"))
    page.paragraph(what_was_read, 0)
    if conclusion.ends:
        page.line(wording.input_end(conclusion.ends))
    if conclusion.basis:
        page.paragraph(conclusion.basis, 0)
    if conclusion.command:
        page.line((f"  {conclusion.command}", "cyan"))
    for unknown in conclusion.unknown:
        page.line(unknown.heading)
        for text, count in unknown.commonest:
            page.line((f"  {count:>6,}  {text}", "dim"))


def headline(diagnosis: Diagnosis, *, name_cluster: bool) -> list[tuple[str, str]]:
    severity = wording.shown_severity(diagnosis)
    return [
        (severity.upper(), _COLOURS[severity]),
        (f"  {diagnosis.cluster or 'fleet'}" if name_cluster else "", "cyan"),
        (f"  {wording.title(diagnosis)}", "bold"),
        (f"  ({wording.state(diagnosis)})", "green" if diagnosis.state == "resolved" else ""),
    ]


def _print_incident(
    page: Page, incident: Incident, known: dict[str, Diagnosis], ends: wording.Ends, *, name_cluster: bool
) -> None:
    root = incident.root
    page.line(*headline(root, name_cluster=name_cluster))
    page.paragraph(root.summary, 2)
    if root.started_at:
        page.line((f"  {wording.period(root, ends)}", "dim"))
    if len(incident.chain) > 1:
        page.line(("\n  What followed", "bold"))
    waiting = [each for _, each in worst_first(incident.chain[1:]) if is_about_a_workload(each)]
    as_table = len(waiting) >= _FEWEST_ROWS
    for depth, effect in incident.chain[1:]:
        if not (as_table and is_about_a_workload(effect)):
            _print_beneath(page, effect, depth, name_cluster=name_cluster)
            page.paragraph(effect.summary, 14 + 2 * depth)
    if as_table:
        _print_workloads(page, waiting)
    if members := [known[id_] for id_ in root.facts.get("members", ()) if id_ in known]:
        page.line(("\n  Members", "bold"))
        for member in members:
            _print_beneath(page, member, 1, name_cluster=True)
        page.paragraph(members[-1].summary, 16)
    page.line(("\n  Evidence", "bold"))
    lines = (members[0] if members else root).evidence
    for evidence in lines if len(lines) <= _MOST_EVIDENCE else [lines[0], lines[-1]]:
        page.line((f"    {wording.origin(evidence)}", "dim"))
        page.paragraph(shorten(evidence.text, _LONGEST_EVIDENCE), 6)
    if fixes := wording.fixes_of(incident):
        page.line(("\n  Fix", "bold"))
    for index, fix in enumerate(fixes):
        print_fix(page, structs.replace(fix, summary=f"{wording.fix_prefix(fixes, index)} {fix.summary}".lstrip()))


def _print_workloads(page: Page, waiting: list[Diagnosis]) -> None:
    def row(each: Diagnosis) -> list[str]:
        name = "/".join(filter(None, (each.subject.namespace, each.subject.name)))
        pods = each.facts.get("pending" if each.state == "firing" else "pod_count") or 0
        since = f"{each.started_at:%H:%M:%S}" if each.started_at else ""
        impact = each.facts.get("impact", "") if each.state == "firing" else wording.state(each)
        return [since, name, f"{pods:,}", replicas_of(each), impact, each.cause]

    rows = [["SINCE", "WORKLOAD", "PODS", "AVAILABLE", "STATE", "CAUSE"], *map(row, waiting[:_MOST_ROWS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        page.line((f"    {'  '.join(map(str.ljust, cells, widths))}".rstrip(), "dim" if cells is rows[0] else ""))
    if len(waiting) > _MOST_ROWS:
        page.line((f"    and {len(waiting) - _MOST_ROWS:,} more. --format json has them all.", "dim"))


def _print_beneath(page: Page, diagnosis: Diagnosis, depth: int, *, name_cluster: bool) -> None:
    when = f"{diagnosis.started_at:%H:%M:%S}" if diagnosis.started_at else " " * 8
    page.line((f"    {when}", "dim"), "  " * depth, "└ ", *headline(diagnosis, name_cluster=name_cluster))


def print_fix(page: Page, fix: Fix) -> None:
    page.paragraph(fix.summary, 4)
    if fix.command:
        page.line((f"      {fix.command}", "cyan"))
    for line in (fix.manifest or "").splitlines():
        page.line((f"      {line}", "cyan"))
