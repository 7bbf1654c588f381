"""An incident: a root cause with all that follows from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from math import inf

from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis, Severity, most_severe
from pipeline.model.dictionaries import grouped
from pipeline.model.impact import IMPACT_RANK


@dataclass
class Incident:
    # The root first; each consequence after its cause, with how many causes stand above it.
    chain: list[tuple[int, Diagnosis]]

    @property
    def root(self) -> Diagnosis:
        return self.chain[0][1]

    @property
    def diagnoses(self) -> list[Diagnosis]:
        return [diagnosis for _, diagnosis in self.chain]

    @property
    def firing(self) -> list[Diagnosis]:
        return [diagnosis for diagnosis in self.diagnoses if diagnosis.state == "firing"]

    @property
    def needs_attention(self) -> bool:
        return any(diagnosis.severity != "info" for diagnosis in self.firing)

    @property
    def severity(self) -> Severity:
        """Of what is firing, if that needs anybody; else the highest that it reached."""
        if self.needs_attention:
            return most_severe(*(diagnosis.severity for diagnosis in self.firing))
        return most_severe(*(diagnosis.peak_severity for diagnosis in self.diagnoses))

    @property
    def impact_rank(self) -> int:
        """Of the worst-off that still fires."""
        return max((IMPACT_RANK.get(each.facts.get("impact"), 1) for each in self.firing), default=0)

    @property
    def clusters(self) -> list[str]:
        return [self.root.cluster] if self.root.cluster else self.root.facts.get("clusters", [])

    def part_from(self, diagnosis_id: str) -> "Incident":
        """One of its diagnoses as the root, with what followed from that."""
        index = next(index for index, (_, diagnosis) in enumerate(self.chain) if diagnosis.id == diagnosis_id)
        top, first = self.chain[index]
        beneath = takewhile(lambda link: link[0] > top, self.chain[index + 1 :])
        return Incident([(0, first), *((depth - top, diagnosis) for depth, diagnosis in beneath)])


def group_incidents(diagnoses: Iterable[Diagnosis]) -> list[Incident]:
    """What needs attention first, by severity and then impact; among equals the fleet's, and then by time."""
    known = {diagnosis.id: diagnosis for diagnosis in sorted(diagnoses, key=lambda found: (_start(found), found.id))}
    effects = grouped((each.caused_by if each.caused_by in known else None, each) for each in known.values())

    def chain(diagnosis: Diagnosis, depth: int) -> Iterator[tuple[int, Diagnosis]]:
        yield depth, diagnosis
        for effect in effects.get(diagnosis.id, ()):
            yield from chain(effect, depth + 1)

    def urgency(incident: Incident) -> tuple[bool, int, int, bool, int]:
        root, is_urgent = incident.root, incident.needs_attention
        # With no time to go by, the largest problem leads.
        size = 0 if root.started_at else (root.facts.get("pod_count") or 1) * (root.facts.get("nodes_total") or 1)
        impact = incident.impact_rank if is_urgent else 0
        return not is_urgent, -SEVERITY_RANK[incident.severity], -impact, root.cluster is not None, -size

    return sorted((Incident(list(chain(root, 0))) for root in effects.get(None, ())), key=urgency)


def by_diagnosis_id(incidents: Iterable[Incident]) -> dict[str, Incident]:
    return {diagnosis.id: incident for incident in incidents for diagnosis in incident.diagnoses}


def members_of(incident: Incident, known: dict[str, Incident]) -> list[Incident]:
    """Of a fleet incident, each member with what followed from it. Those still firing come first."""
    ids = incident.root.facts.get("members", []) if incident.root.cluster is None else []
    members = [known[id_].part_from(id_) for id_ in ids if id_ in known]
    return sorted(members, key=lambda member: (member.root.state != "firing", member.root.cluster or ""))


def _start(diagnosis: Diagnosis) -> float:
    return diagnosis.started_at.timestamp() if diagnosis.started_at else inf
