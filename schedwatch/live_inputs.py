"""Live input, from the settings to one assignment for each cluster."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from connectors.errors import ServiceError, UsageError
from connectors.sources.kubernetes.kubeconfig import Target, find_targets
from connectors.sources.live.collector import Assignment
from connectors.sources.live.intended import intended_configs
from connectors.sources.live.single_read import SingleRead, read_once
from pipeline.model.records import Event, Heartbeat, IntendedConfig, Lease, LogText, Record
from pipeline.model.text import counted, listing
from pipeline.parse.yaml_text import UnreadableYaml
from schedwatch.notices import notice, progress
from schedwatch.settings import Settings


def assignments(settings: Settings) -> list[Assignment]:
    """Raises UsageError. It touches no network."""
    live = settings.live
    if not live.api and not live.log_files:
        raise UsageError("nothing to read: --no-api needs --log-file GLOB")
    targets: list[Target | None] = [*find_targets(settings.kubeconfig, settings.contexts)] if live.api else [None]
    if len(targets) > 1 and settings.cluster:
        raise UsageError("--cluster names one cluster: name several contexts with the setting live.context_names")
    if len(targets) > 1 and live.log_files:
        raise UsageError("log files belong to one cluster: give one --context with --log-file")
    contexts = [target.context if target and target.context else "default" for target in targets]
    names = [settings.cluster or live.context_names.get(context, context) for context in contexts]
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"live.context_names gives several contexts the name {shared[0]}")
    intended = _read_intended(Path(live.scheduler_config)) if live.scheduler_config else []
    shared_by_all = live, settings.labels, settings.pass_labels, settings.tz, intended
    return [
        Assignment(name, target, *shared_by_all, structs.replace(settings, cluster=name).trusted_namespaces)
        for name, target in zip(names, targets, strict=True)
    ]


def contexts_of(assigned: list[Assignment]) -> dict[str, str]:
    """The kubeconfig context through which each cluster is read, if it is read through one."""
    return {each.cluster: each.target.context for each in assigned if each.target and each.target.context}


def _read_intended(path: Path) -> list[IntendedConfig]:
    try:
        configs = intended_configs(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnreadableYaml as error:
        raise UsageError(f"{path}: {error}") from error
    if not configs:
        raise UsageError(f"{path}: holds no KubeSchedulerConfiguration or scheduler Policy")
    return configs


class LiveInput:
    """A single read of each cluster, used like saved input."""

    def __init__(self, settings: Settings) -> None:
        # Clusters of which nothing could be read; the others still are.
        self.failed_clusters: list[str] = []
        self._assignments = assignments(settings)
        self.contexts = contexts_of(self._assignments)
        self._found: Counter[str] = Counter()
        self._leases: set[tuple[str, str]] = set()

    def records(self) -> Iterator[Record]:
        """Each cluster's records end in EndOfInput. Raises ServiceError at once if no cluster could be read."""
        names = [assignment.cluster for assignment in self._assignments]
        # The sources' warnings say that they will retry. A single read does not, and reports its problems at its end.
        logging.getLogger("connectors.sources").setLevel(logging.ERROR)
        with progress() as show:
            show(f"Looking at {listing(names)}")
            results = dict(zip(names, asyncio.run(self._read_all()), strict=True))
        self.failed_clusters = [name for name, result in results.items() if not result.records]
        problems = [f"{name}: {problem}" for name, result in results.items() for problem in result.problems]
        if len(self.failed_clusters) == len(results):
            raise ServiceError("; ".join(problems))
        for problem in problems:
            notice(problem)
        for result in results.values():
            for record in result.records:
                self._count(record)
                yield record

    def describe(self) -> str:
        names = [each.cluster for each in self._assignments if each.cluster not in self.failed_clusters]
        found = [counted(self._found[noun], noun) for noun in ("log line", "event", "pending pod", "scheduler lease")]
        return f"Looked at {listing(names)}: {listing(found)}."

    async def _read_all(self) -> list[SingleRead]:
        return await asyncio.gather(*map(read_once, self._assignments))

    def _count(self, record: Record) -> None:
        for part in record.parts:
            match part:
                case LogText():
                    self._found["log line"] += part.text.count("\n")
                case Event():
                    self._found["event"] += 1
                case Heartbeat():
                    self._found["pending pod"] += sum(part.pending.values())
                case Lease() if (record.cluster, part.ref.key) not in self._leases:
                    self._leases.add((record.cluster, part.ref.key))
                    self._found["scheduler lease"] += 1
