"""A folder of saved input with a sub-folder, or an archive, for each cluster."""

from collections.abc import Iterator
from pathlib import Path

from connectors.errors import UsageError
from connectors.sources.files import without_archive_suffix
from pipeline.model.records import Record
from pipeline.model.text import counted, listing
from pipeline.parse.saved.reading import Tally
from schedwatch.inputs import SavedInput
from schedwatch.notices import notice
from schedwatch.settings import Settings


class FleetInput:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self._tally = Tally()
        self._clusters = 0

    def records(self) -> Iterator[Record]:
        """A cluster that cannot be read is named and left out. Raises UsageError if that is all of them."""
        problems = []
        for name, paths in self._paths_by_cluster().items():
            saved = SavedInput(paths, self._settings, name, is_only_cluster=True)
            try:
                yield from saved.records()
            except UsageError as error:
                problems.append(str(error))
            else:
                self._tally.add(saved.tally)
                self._clusters += 1
        if not self._clusters:
            raise UsageError(problems[0] if problems else f"{self._folder}: has no sub-folder for any cluster")
        for problem in problems:
            notice(problem)

    def describe(self) -> str:
        return f"{counted(self._clusters, 'cluster')}. {self._tally.describe()}"

    def _paths_by_cluster(self) -> dict[str, list[str]]:
        try:
            entries = sorted(entry for entry in self._folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
        except OSError as error:
            raise UsageError(f"{self._folder}: {str(error.strerror).lower()}") from error
        paths: dict[str, list[str]] = {}
        loose = []
        for entry in entries:
            if name := entry.name if entry.is_dir() else without_archive_suffix(entry.name):
                paths.setdefault(name, []).append(str(entry))
            else:
                loose.append(entry.name)
        if loose and paths:
            notice(f"{self._folder}: not read, as they are in no cluster's sub-folder: {listing(loose)}")
        return paths
