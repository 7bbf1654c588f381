"""Tries each thing that the settings name. Nothing is created, written or delivered."""

import asyncio
import glob
import os
from collections.abc import AsyncIterator, Iterator

from connectors.checks import Outcome
from connectors.kafka.connection import open_admin
from connectors.kafka.errors import KafkaUnavailableError
from connectors.sources.kubernetes.checks import check_cluster
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.live.collector import Assignment
from pipeline.model.text import counted, listing
from schedwatch.delivery import has_sinks, try_sinks
from schedwatch.settings import Settings

Section = tuple[str, list[Outcome]]


async def run_checks(settings: Settings, assigned: list[Assignment]) -> list[Section]:
    """The checks run together, so that services which do not answer cost one timeout in all."""
    checks = {f"Cluster {assignment.cluster}": _check_assignment(assignment) for assignment in assigned}
    if settings.kafka:
        checks["Kafka"] = _check_kafka(settings)
    if has_sinks(settings):
        checks["Sinks"] = _check_sinks(settings)

    async def gathered(check: AsyncIterator[Outcome]) -> list[Outcome]:
        return [outcome async for outcome in check]

    return list(zip(checks, await asyncio.gather(*map(gathered, checks.values())), strict=True))


async def _check_assignment(assignment: Assignment) -> AsyncIterator[Outcome]:
    if assignment.target:
        async with KubeClient(assignment.target) as client:
            async for outcome in check_cluster(client, assignment.settings):
                yield outcome
    for outcome in _check_files(assignment.settings.log_files):
        yield outcome


def _check_files(patterns: list[str]) -> Iterator[Outcome]:
    names = [name for pattern in patterns for name in glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    if unreadable := [name for name in names if not os.access(name, os.R_OK)]:
        yield Outcome("failed", f"may not read {listing(unreadable)}", "Run as the owner of the files.")
    elif names:
        yield Outcome("ok", f"can read {counted(len(names), 'log file')}")
    elif patterns:
        yield Outcome("failed", f"no file matches {listing(patterns)}", "Correct --log-file, or mount the folder.")


async def _check_kafka(settings: Settings) -> AsyncIterator[Outcome]:
    topics = settings.topics
    try:
        async with open_admin(settings.brokers) as admin:
            found = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
    except KafkaUnavailableError as error:
        yield Outcome("failed", str(error), "Check --kafka, the broker's advertised address, and kafka_security.")
        return
    yield Outcome("ok", f"reached {settings.brokers}")
    wanted = {topics.telemetry: topics.partitions, topics.snapshots: found.get(topics.telemetry), topics.fleet: 1}
    own = [*wanted, topics.diagnoses]
    if present := [name for name in own if name in found]:
        yield Outcome("ok", f"found {listing(present)}")
    if absent := [name for name in own if name not in found]:
        fix = "`process` creates them. With ACLs, each role sees only the topics that it uses."
        yield Outcome("note", f"cannot see {listing(absent)}", fix)
    for name, partitions in wanted.items():
        if partitions and found.get(name, partitions) != partitions:
            fix = "Correct topics.partitions, or run `schedwatch repartition`: state is tied to its partition."
            yield Outcome("failed", f"{name} has {counted(found[name], 'partition')}, not {partitions}", fix)
    if not settings.shippers.kafka and (absent := [name for name in settings.shippers.topics if name not in found]):
        yield Outcome("failed", f"cannot see {listing(absent)}", "Correct shippers.topics, or allow Read on them.")


async def _check_sinks(settings: Settings) -> AsyncIterator[Outcome]:
    for name, failure in (await try_sinks(settings)).items():
        yield (
            Outcome("failed", failure, "Check its URL and credentials.")
            if failure
            else Outcome("ok", f"reached {name}")
        )
