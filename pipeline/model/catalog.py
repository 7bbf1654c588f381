"""All declared kinds together, checked against each other."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.kinds import CauseSpec, DeclarationError, Facts, Finding, KindSpec, Link


class PossibleCause(NamedTuple):
    link: Link
    # Lower is preferred: by the order of the kinds that declare the links, and then by each link's own order.
    rank: tuple[int, int]
    kind: str
    # None for any cause of that kind.
    cause: str | None


class Catalog:
    def __init__(self, kinds: Iterable[KindSpec[Any]]) -> None:
        self.kinds: dict[str, KindSpec[Any]] = {}
        for kind in kinds:
            if self.kinds.setdefault(kind.name, kind) is not kind:
                raise DeclarationError(f"the kind {kind.name} is declared twice")
        self._possible_causes: dict[tuple[str, str | None], list[PossibleCause]] = {}
        for order, link in enumerate(link for kind in self.kinds.values() for link in kind.links):
            self._possible_causes.setdefault(self._resolve(link.effect), []).extend(
                PossibleCause(link, (order, rank), *self._resolve(name)) for rank, name in enumerate(link.causes)
            )
        self._refuse_loops()

    def cause_of(self, finding: Finding) -> CauseSpec:
        return self.kinds[finding.kind].cause(finding.cause)

    def possible_causes(self, kind: str, cause: str) -> list[PossibleCause]:
        return self._possible_causes.get((kind, cause), []) + self._possible_causes.get((kind, None), [])

    def is_limited(self, finding: Finding) -> bool:
        return self.kinds[finding.kind].is_limited or self.cause_of(finding).is_limited

    def kind_of(self, diagnosis: Diagnosis) -> KindSpec[Any]:
        """The kind of its problem. A diagnosis may come from a later release, so any name is accepted."""
        name, _ = diagnosis.problem_kind
        return self.kinds.get(name) or KindSpec(name, (), Facts)

    def headline(self, kind: str, cause: str) -> str:
        try:
            return self.kinds[kind].cause(cause).headline
        except (KeyError, DeclarationError):
            return f"{kind}: {cause}".replace("_", " ").capitalize()

    def _resolve(self, name: str) -> tuple[str, str | None]:
        kind, _, cause = name.partition("/")
        if kind not in self.kinds or (cause and cause not in self._cause_names(kind, None)):
            raise DeclarationError(f"a link names {name}, which is not declared")
        return kind, cause or None

    def _cause_names(self, kind: str, cause: str | None) -> Iterator[str]:
        return (declared.name for declared in self.kinds[kind].causes if cause in (None, declared.name))

    def _refuse_loops(self) -> None:
        """Paging follows links to the root cause, so there must be one."""
        graph = TopologicalSorter[str]()
        for kind, cause in ((spec.name, declared.name) for spec in self.kinds.values() for declared in spec.causes):
            for each in self.possible_causes(kind, cause):
                names = self._cause_names(each.kind, each.cause)
                graph.add(f"{kind}/{cause}", *(f"{each.kind}/{name}" for name in names))
        try:
            graph.prepare()
        except CycleError as error:
            raise DeclarationError(f"links form a loop: {' explains '.join(error.args[1])}") from error
