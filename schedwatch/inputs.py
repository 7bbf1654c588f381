"""Saved input, from the paths on the command line to records, with a notice of whatever could not be used."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

from msgspec import structs

from connectors.errors import UsageError
from connectors.sources.files import READ_ERRORS, Document, find_documents, read_texts
from pipeline.model.records import Part, Record
from pipeline.model.trust import beyond_the_usual, is_trusted
from pipeline.parse.fields import Json
from pipeline.parse.objects import NODE_EVENT_REASONS
from pipeline.parse.packed import PackedPod, WholeObject, kind_of_saved, unpacked
from pipeline.parse.saved.chunks import NotReadable, read_chunks
from pipeline.parse.saved.dating import Fallback
from pipeline.parse.saved.kubectl.assembly import assemble
from pipeline.parse.saved.merge import as_records, merge
from pipeline.parse.saved.reading import Reading, ReadOptions, Tally
from schedwatch.notices import notice, progress
from schedwatch.settings import Settings

_UNRELATED = "holds no scheduler log, Kubernetes event or Kubernetes object"

# Whole objects, by the cluster that their record named.
_Kept = defaultdict[str | None, list[WholeObject]]


_OF_NODES = (*NODE_EVENT_REASONS, "NodeNotReady", "NodeReady", "FailedScheduling")


class SavedInput:
    def __init__(self, paths: list[str], settings: Settings, cluster: str, *, is_only_cluster: bool = False) -> None:
        """Records that name their own cluster keep it, unless `is_only_cluster`."""
        self.tally = Tally()
        # Paths that could not be opened at all; the rest is still read.
        self.failed_paths: list[str] = []
        self._paths = list(dict.fromkeys(paths))
        self._settings = settings
        self._trusted = structs.replace(settings, cluster=cluster).trusted_namespaces
        self._options = ReadOptions(settings.pass_labels, settings.shippers.cluster_field, None, self._trusted)
        self._cluster = cluster
        self._is_only_cluster = is_only_cluster
        self._problems: list[str] = []

    def records(self) -> Iterator[Record]:
        """Raises UsageError, before the first record, if nothing could be understood."""
        with progress() as show:
            kept: _Kept = defaultdict(list)
            inputs = [
                (_keep_objects(first, kept), (_keep_objects(reading, kept) for reading in rest))
                for first, rest in self._open_all(show)
            ]
            fallback = Fallback(time.time(), self._settings.year, self._settings.tz)
            parts = chain(merge(inputs, fallback, self.tally), _explanations(kept))
            named = ((None, part) for _, part in parts) if self._is_only_cluster else parts
            for record in as_records(named, self._cluster, self._settings.labels):
                show(f"Read {self.tally.lines:,} lines")
                record.trusted_namespaces = beyond_the_usual(self._trusted)
                yield record
        self._report_problems()

    def whole_objects(self, pod_in_question: str) -> Iterator[Json | PackedPod]:
        """Each Kubernetes object as it was saved, in place of the records. No pod of the given name is packed."""
        self._options = self._options._replace(pod_in_question=pod_in_question)
        with progress() as show:
            for first, rest in self._open_all(show):
                for reading in chain([first], rest):
                    for _, item in reading.whole_objects:
                        yield item if isinstance(item, PackedPod) else unpacked(item)
        self._report_problems()

    def describe(self) -> str:
        return self.tally.describe()

    def _open_all(self, show: Callable[[str], None]) -> list[tuple[Reading, Iterator[Reading]]]:
        inputs = []
        for path in self._paths:
            for document in self._documents(path):
                show(f"Reading {document.name}")
                inputs += self._open(document)
        if not inputs:
            self._problems = self._problems or [f"{self._paths[0]}: {_UNRELATED}"]
            more = f" (and {len(self._problems) - 1} more such)" if len(self._problems) > 1 else ""
            raise UsageError(self._problems[0] + more)
        assemble([first for first, _ in inputs], self._options)
        return inputs

    def _report_problems(self) -> None:
        for problem in [*self._problems, *self.tally.notices]:
            notice(problem)

    def _documents(self, path: str) -> Iterator[Document]:
        try:
            yield from find_documents(path, self._trusts)
        except (*READ_ERRORS, NotReadable) as error:
            self.failed_paths.append(path)
            self._problems.append(f"{path}: {_cause(error)}")

    def _trusts(self, namespace: str) -> bool:
        if not (is_believed := is_trusted(namespace, self._trusted)):
            self.tally.leave_out(namespace)
        return is_believed

    def _open(self, document: Document) -> list[tuple[Reading, Iterator[Reading]]]:
        tally = self.tally
        understood, notices, lines = tally.understood, len(tally.notices), tally.lines
        readings = read_chunks(self._texts(document), document.name, tally, self._options, document.is_named)
        problems = len(self._problems)
        try:
            first = next(readings)
        except NotReadable as error:
            problem = str(error)
        else:
            if tally.understood > understood:
                tally.files += 1
                return [(first, readings)]
            problem = _UNRELATED
        if len(tally.notices) > notices:
            self._problems.append(tally.notices.pop(notices).replace(" skipped:", ""))
        elif len(self._problems) == problems and (document.is_named or "limit" in problem):
            self._problems.append(f"{document.name}: {problem}")
        tally.lines = lines
        return []

    def _texts(self, document: Document) -> Iterator[str]:
        """The text before a read error is still used, as of a gzip file that is cut off."""
        try:
            yield from read_texts(document)
        except (*READ_ERRORS, NotReadable) as error:
            self._problems.append(f"{document.name}: {_cause(error)}")


def _keep_objects(reading: Reading, kept: _Kept) -> Reading:
    for cluster, item in reading.whole_objects:
        if _may_matter_to_placement(item):
            kept[cluster].append(item)
    return reading


def _may_matter_to_placement(item: WholeObject) -> bool:
    """Of events, only those do that say what became of a node. A packed one costs little to keep."""
    return not isinstance(item, dict) or item["kind"] != "Event" or item.get("reason") in _OF_NODES


def _needs_placement(item: WholeObject) -> bool:
    is_of_a_lost_node = isinstance(item, dict) and item.get("reason") == "NodeNotReady"
    return is_of_a_lost_node or kind_of_saved(item) in ("Node", "PersistentVolume")


def _explanations(kept: _Kept) -> Iterator[tuple[str | None, Part]]:
    for cluster, items in kept.items():
        if any(map(_needs_placement, items)):
            from pipeline.placement.failing import SavedCluster

            saved = SavedCluster()
            for item in items:
                saved.add(item)
            yield from ((cluster, explained) for explained in saved.explained())


def _cause(error: Exception) -> str:
    if isinstance(error, NotReadable):
        return str(error)
    return error.strerror.lower() if isinstance(error, OSError) and error.strerror else f"is damaged ({error})"
