"""An incident: a root cause with all that follows from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf

from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis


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


def group_incidents(diagnoses: Iterable[Diagnosis]) -> list[Incident]:
    """What needs attention first, then the fleet's, the most severe first, and then by time."""
    known = {diagnosis.id: diagnosis for diagnosis in sorted(diagnoses, key=lambda found: (_start(found), found.id))}
    effects: defaultdict[str | None, list[Diagnosis]] = defaultdict(list)
    for diagnosis in known.values():
        effects[diagnosis.caused_by if diagnosis.caused_by in known else None].append(diagnosis)

    def chain(diagnosis: Diagnosis, depth: int) -> Iterator[tuple[int, Diagnosis]]:
        yield depth, diagnosis
        for effect in effects.get(diagnosis.id, ()):
            yield from chain(effect, depth + 1)

    def urgency(incident: Incident) -> tuple[bool, bool, int]:
        counted = incident.firing if incident.needs_attention else incident.diagnoses
        peak = max(SEVERITY_RANK[diagnosis.peak_severity] for diagnosis in counted)
        return not incident.needs_attention, incident.root.cluster is not None, -peak

    return sorted((Incident(list(chain(root, 0))) for root in effects[None]), key=urgency)


def in_reading_order(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    return [diagnosis for incident in group_incidents(diagnoses) for diagnosis in incident.diagnoses]


def _start(diagnosis: Diagnosis) -> float:
    return diagnosis.started_at.timestamp() if diagnosis.started_at else inf
