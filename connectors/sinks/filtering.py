"""Gives a sink only the diagnoses that its filter selects, and that it can take."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from connectors.sinks.base import Sink
from connectors.sinks.guard import give_guarded
from connectors.sinks.settings import SinkFilter
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis


class Selection:
    """Once a diagnosis has been selected, so are its revisions up to its end: no sink is left with a stale one."""

    def __init__(self, wanted: SinkFilter, *, with_watchdog: bool) -> None:
        self._wanted = wanted
        self._with_watchdog = with_watchdog
        self._open: set[str] = set()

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


class FilteredSink:
    def __init__(self, sink: Sink, selection: Selection) -> None:
        self.name, self.delay_seconds = sink.name, sink.delay_seconds
        self._sink = sink
        self._selection = selection

    @property
    def backlog(self) -> int:
        return self._sink.backlog

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        self._give(diagnosis, self._sink.restore, now)

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        self._give(diagnosis, self._sink.accept, now)

    def _give(self, diagnosis: Diagnosis, take: Callable[[Diagnosis, float], None], now: float) -> None:
        def take_if_selected(given: Diagnosis) -> None:
            if self._selection.takes(given):
                take(given, now)

        give_guarded(diagnosis, take_if_selected, self.name)

    def finish(self) -> None:
        self._sink.finish()

    async def flush(self, now: float) -> None:
        await self._sink.flush(now)

    async def probe(self) -> None:
        await self._sink.probe()

    async def close(self) -> None:
        await self._sink.close()
