"""Gives a sink only the diagnoses that its filter selects, and that it can take."""

import logging
from collections.abc import Callable
from fnmatch import fnmatchcase

from connectors.sinks.settings import SinkFilter
from pipeline.kinds.watchdog import WATCHDOG
from pipeline.model.bare_diagnosis import bare
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis

logger = logging.getLogger(__name__)


class Selection:
    """Once a diagnosis has been selected, so are its revisions up to its end: no sink is left with a stale one."""

    def __init__(self, wanted: SinkFilter, *, with_watchdog: bool | None = None) -> None:
        """Unless `with_watchdog` is given, the watchdog is selected only by a filter that lists its kind."""
        self._wanted = wanted
        self._with_watchdog = WATCHDOG.name in wanted.kinds if with_watchdog is None else with_watchdog
        self._open: set[str] = set()

    def give(self, diagnosis: Diagnosis, take: Callable[[Diagnosis], None], taker: str) -> None:
        """A diagnosis that `take` cannot handle must not stop the others, so it is given again without its details."""
        if error := self._failure(take, diagnosis):
            from pipeline import metrics  # Its library is slow to import, and `diagnose` has no other use for it.

            metrics.SET_ASIDE.labels("diagnosis").inc()
            outcome = "it is left out" if self._failure(take, bare(diagnosis)) else "it goes without its details"
            logger.error("%s cannot take the diagnosis %.40s, so %s", taker, diagnosis.id, outcome, exc_info=error)

    def _failure(self, take: Callable[[Diagnosis], None], diagnosis: Diagnosis) -> Exception | None:
        try:
            if self.takes(diagnosis):
                take(diagnosis)
        except MemoryError:
            raise
        except Exception as error:
            return error
        return None

    def takes(self, diagnosis: Diagnosis) -> bool:
        if diagnosis.is_watchdog:
            return self._with_watchdog
        is_selected = diagnosis.id in self._open or self._matches(diagnosis)
        if is_selected and diagnosis.state == "firing":
            self._open.add(diagnosis.id)
        else:
            self._open.discard(diagnosis.id)
        return is_selected

    def _matches(self, diagnosis: Diagnosis) -> bool:
        wanted = self._wanted
        clusters = [diagnosis.cluster] if diagnosis.cluster else diagnosis.facts.get("clusters", [])
        return (
            SEVERITY_RANK[diagnosis.peak_severity] >= SEVERITY_RANK[wanted.min_severity]
            and _any_fits([diagnosis.kind], wanted.kinds)
            and _any_fits(clusters, wanted.clusters)
            and _any_fits(
                [diagnosis.subject.namespace or "", *diagnosis.facts.get("namespaces", ())], wanted.namespaces
            )
            and all(_any_fits([diagnosis.labels.get(key, "")], (value,)) for key, value in wanted.labels.items())
        )


def _any_fits(names: list[str], patterns: tuple[str, ...]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
