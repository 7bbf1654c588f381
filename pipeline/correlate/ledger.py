"""The diagnoses of one cluster: their ids, their revisions, and which of them may page."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct, structs

from pipeline.correlate.causes import link_causes
from pipeline.correlate.problems import problem_of
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis, Evidence, Resolution, Severity, most_severe
from pipeline.model.finding import Finding
from pipeline.model.ids import diagnosis_id, trace_id
from pipeline.model.text import printable
from pipeline.model.times import is_dated, to_datetime

# Counts and evidence change with every line of a burst; such changes are gathered for this long.
_DETAIL_INTERVAL = 10.0


class Standing(Struct, frozen=True, array_like=True):
    """What a diagnosis owes to the others around it."""

    severity: Severity
    alerting: bool
    caused_by: str | None
    root: str


class Entry(Struct, omit_defaults=True):
    finding: Finding
    # The rest is as last published; revision 0 never was.
    revision: int = 0
    standing: Standing | None = None
    peak: Severity = "info"
    headline: str = ""
    published_at: float = 0.0
    has_new_detail: bool = True


class Ledger(Struct, omit_defaults=True):
    cluster: str
    labels: dict[str, str] = {}
    entries: dict[str, Entry] = {}
    # Above every revision of an earlier life of this cluster, whose ids may come again.
    revision_floor: int = 0

    def id_of(self, kind: str, key: str) -> str:
        return diagnosis_id(self.cluster, kind, key)

    def take(self, findings: Iterable[Finding], now: float) -> None:
        """Bring the entries up to date. An open one that is no longer found has ended, or never was."""
        found = {self.id_of(finding.kind, finding.key): finding for finding in findings}
        for id_, entry in list(self.entries.items()):
            if id_ not in found and entry.finding.ended is None:
                if entry.revision:
                    _end(entry, now, "recovered")
                else:
                    del self.entries[id_]
        for id_, finding in found.items():
            entry = self.entries.setdefault(id_, Entry(finding))
            entry.has_new_detail |= entry.finding != finding
            entry.finding = finding

    def end_all(self, now: float, resolution: Resolution) -> None:
        for entry in self.entries.values():
            if entry.finding.ended is None:
                _end(entry, now, resolution)

    def publish(self, now: float, is_ready: Callable[[str, Entry], bool], *, at_once: bool) -> list[Diagnosis]:
        """A new revision of every ready entry that has changed, causes before their consequences."""
        revised = []
        for id_, standing in self._standings().items():
            entry = self.entries[id_]
            finding = entry.finding
            headline = f"{finding.cause} {finding.ended is None} {finding.confidence} {finding.superseded_by}"
            is_due = at_once or finding.ended is not None or now - entry.published_at >= _DETAIL_INTERVAL
            if standing == entry.standing and headline == entry.headline and not (entry.has_new_detail and is_due):
                continue
            # Nobody needs to hear of an episode that was absorbed before they knew of it.
            if (finding.superseded_by and not entry.revision) or not is_ready(id_, entry):
                continue
            entry.revision = max(entry.revision, self.revision_floor) + 1
            entry.peak = most_severe(entry.peak, standing.severity)
            entry.standing, entry.headline, entry.published_at, entry.has_new_detail = standing, headline, now, False
            revised.append(self._diagnosis(id_, entry, standing))
        return sorted(revised, key=lambda diagnosis: diagnosis.caused_by is not None)

    def open_diagnoses(self) -> Iterator[Diagnosis]:
        """Those whose last revision still says all that is known, so that one revision never has two contents."""
        for id_, entry in self.entries.items():
            if entry.standing and entry.finding.ended is None and not entry.has_new_detail:
                yield self._diagnosis(id_, entry, entry.standing)

    def settled(self, before: float) -> set[str]:
        """Entries that ended before then, unless they explain one that did not."""
        over = {id_ for id_, entry in self.entries.items() if (entry.finding.ended or before) < before}
        links = self._links() if over else {}
        return over - {cause for id_ in self.entries.keys() - over for cause in _ancestors(id_, links)}

    def _links(self) -> dict[str, str]:
        return link_causes({id_: entry.finding for id_, entry in self.entries.items()})

    def _standings(self) -> dict[str, Standing]:
        links = self._links()
        chains = {id_: list(_ancestors(id_, links)) for id_ in links}
        is_open = {id_: entry.finding.ended is None for id_, entry in self.entries.items()}
        severities = {id_: self._own_severity(entry) for id_, entry in self.entries.items()}
        # A root cause that is still in its hold is as severe as what it brings about, so that it is the one to page.
        for id_, chain in chains.items():
            open_causes = [cause for cause in chain if is_open[cause]]
            if is_open[id_] and open_causes and self.entries[open_causes[-1]].finding.kind != "leader_election":
                severities[open_causes[-1]] = most_severe(severities[open_causes[-1]], severities[id_])
        standings = {}
        for id_, severity in severities.items():
            chain, rank = chains.get(id_, []), SEVERITY_RANK[severity]
            is_held_back = any(is_open[cause] and SEVERITY_RANK[severities[cause]] >= rank for cause in chain)
            alerting = is_open[id_] and severity != "info" and not is_held_back
            standings[id_] = Standing(severity, alerting, links.get(id_), chain[-1] if chain else id_)
        return standings

    @staticmethod
    def _own_severity(entry: Entry) -> Severity:
        """Once resolved, a diagnosis that was seen open keeps the severity that it last had."""
        if entry.finding.ended is not None and entry.standing and entry.standing.severity != "info":
            return entry.standing.severity
        return entry.finding.severity

    def _diagnosis(self, id_: str, entry: Entry, standing: Standing) -> Diagnosis:
        finding = entry.finding
        superseded_by = self.id_of(finding.kind, finding.superseded_by) if finding.superseded_by else None
        has_ended = finding.ended is not None
        return Diagnosis(
            id=id_,
            revision=entry.revision,
            cluster=self.cluster,
            scheduler=finding.scheduler,
            labels=self.labels | finding.labels,
            kind=finding.kind,
            cause=finding.cause,
            state="resolved" if has_ended else "firing",
            resolution=None if not has_ended else "superseded" if superseded_by else finding.resolution,
            superseded_by=superseded_by,
            severity=standing.severity,
            peak_severity=entry.peak,
            alerting=standing.alerting,
            confidence=finding.confidence,
            subject=finding.subject,
            started_at=to_datetime(finding.started),
            updated_at=to_datetime(max(finding.updated, finding.ended or 0.0)),
            ended_at=to_datetime(finding.ended),
            summary=finding.summary,
            facts=finding.facts | {"problem": problem_of(finding)},
            evidence=[Evidence(to_datetime(s.time), s.source, s.line, printable(s.text)) for s in finding.evidence],
            fixes=finding.fixes,
            caused_by=standing.caused_by,
            trace_id=trace_id(standing.root),
        )


def _end(entry: Entry, now: float, resolution: Resolution) -> None:
    updated = entry.finding.updated
    ended = max(now, updated) if is_dated(updated) else updated
    entry.finding = structs.replace(entry.finding, ended=ended, resolution=resolution)
    entry.has_new_detail = True


def _ancestors(id_: str, links: dict[str, str]) -> Iterator[str]:
    while id_ in links:
        id_ = links[id_]
        yield id_
