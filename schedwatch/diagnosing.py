"""A finite input through the engine."""

from collections.abc import Iterable

from pipeline.engine import LocalEngine
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.model.wire import Tick
from schedwatch.coverage import Coverage
from schedwatch.views.conclusion import Conclusion, conclude
from schedwatch.views.incidents import group_incidents
from schedwatch.views.wording import ends_of


def diagnose_once(items: Iterable[Record | Tick], policy: FleetPolicy) -> tuple[list[Diagnosis], Conclusion]:
    """Each diagnosis in its last revision, the worst incident first."""
    engine, coverage = LocalEngine(policy), Coverage()
    latest: dict[str, Diagnosis] = {}
    for item in items:
        if isinstance(item, Record):
            coverage.see(item)
        revised = engine.apply(item) if isinstance(item, Record) else engine.tick(item.time)
        latest.update((diagnosis.id, diagnosis) for diagnosis in revised)
    diagnoses = [each for incident in group_incidents(latest.values()) for each in incident.diagnoses]
    conclusion = conclude(group_incidents(diagnoses), coverage, engine.unknown_errors)
    return diagnoses, conclusion._replace(ends=ends_of(engine.profiles()))
