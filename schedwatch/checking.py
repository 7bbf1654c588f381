"""Tries each thing that the settings name. Nothing is created, written or delivered."""

import asyncio
import glob
import os
import time
from collections.abc import Iterator

from connectors.checks import CheckResult
from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import open_admin
from connectors.kafka.keys import keyring_of
from connectors.sinks.endpoints import otlp_endpoint
from connectors.sources.kubernetes.checks import check_cluster
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.live.collector import Assignment
from pipeline.model.text import counted, listing
from schedwatch.delivery import has_sinks, try_sinks
from schedwatch.settings import Settings

Section = tuple[str, list[CheckResult]]


async def run_checks(settings: Settings, assigned: list[Assignment]) -> list[Section]:
    """The checks run together, so that services which do not answer cost one timeout in all."""
    checks = {f"Cluster {assignment.cluster}": _check_assignment(assignment) for assignment in assigned}
    if settings.kafka:
        checks["Kafka"] = _check_kafka(settings)
    if has_sinks(settings) or otlp_endpoint(settings.sinks.otlp_metrics, os.environ, "metrics"):
        checks["Sinks"] = _check_sinks(settings)
    return list(zip(checks, await asyncio.gather(*checks.values()), strict=True))


async def _check_assignment(assignment: Assignment) -> list[CheckResult]:
    results = []
    if assignment.target:
        async with KubeClient(assignment.target) as client:
            results = [result async for result in check_cluster(client, assignment.settings)]
    return [*results, *_check_files(assignment.settings.log_files)]


def _check_files(patterns: list[str]) -> Iterator[CheckResult]:
    names = [name for pattern in patterns for name in glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    if unreadable := [name for name in names if not os.access(name, os.R_OK)]:
        yield CheckResult("failed", f"may not read {listing(unreadable)}", "Run as the owner of the files.")
    elif names:
        yield CheckResult("ok", f"can read {counted(len(names), 'log file')}")
    elif patterns:
        yield CheckResult("failed", f"no file matches {listing(patterns)}", "Correct --log-file, or mount the folder.")


async def _check_kafka(settings: Settings) -> list[CheckResult]:
    try:
        async with open_admin(settings.brokers) as admin:
            found = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
    except KafkaUnavailableError as error:
        fix = "Check --kafka, the broker's advertised address, and kafka_security."
        return [CheckResult("failed", str(error), fix)]
    return [
        CheckResult("ok", f"reached {settings.brokers}"),
        *_check_topics(settings, found),
        *_check_signing(settings),
    ]


def _check_signing(settings: Settings) -> Iterator[CheckResult]:
    keyring = keyring_of(settings.signing)
    if keyring.secrets and keyring.unsigned_until > time.time():
        fix = "Give each collector its key before signing.unsigned_until."
        yield CheckResult("note", "has the hub's secret, and still accepts unsigned records", fix)
    elif keyring.secrets:
        yield CheckResult("ok", "has the hub's secret, and refuses unsigned records")
    elif keyring.keys and settings.cluster not in (None, *keyring.keys):
        yield CheckResult("failed", f"has no key for {settings.cluster}", "Correct --cluster, or run `schedwatch key`.")
    elif keyring.keys:
        yield CheckResult("ok", f"signs for {listing(keyring.keys)}")
    elif settings.brokers.has_logins and settings.signing.required:
        fix = "A hub needs signing.secret_file, and a collector signing.key_file: see `schedwatch key`."
        yield CheckResult("note", "has neither a signing secret nor a key", fix)


def _check_topics(settings: Settings, found: dict[str, int]) -> Iterator[CheckResult]:
    topics = settings.topics
    wanted = {topics.telemetry: topics.partitions, topics.snapshots: found.get(topics.telemetry), topics.fleet: 1}
    own = [*wanted, topics.diagnoses]
    if present := [name for name in own if name in found]:
        yield CheckResult("ok", f"found {listing(present)}")
    if absent := [name for name in own if name not in found]:
        fix = "`process` creates them. With ACLs, each role sees only the topics that it uses."
        yield CheckResult("note", f"cannot see {listing(absent)}", fix)
    for name, partitions in wanted.items():
        if partitions and found.get(name, partitions) != partitions:
            fix = "Correct topics.partitions, or run `schedwatch repartition`: state is tied to its partition."
            yield CheckResult("failed", f"{name} has {counted(found[name], 'partition')}, not {partitions}", fix)
    if not settings.shippers.kafka and (absent := [name for name in settings.shippers.topics if name not in found]):
        yield CheckResult("failed", f"cannot see {listing(absent)}", "Correct shippers.topics, or allow Read on them.")


async def _check_sinks(settings: Settings) -> list[CheckResult]:
    fix = "Check its URL and credentials."
    tried = (await try_sinks(settings)).items()
    return [CheckResult("failed", why, fix) if why else CheckResult("ok", f"reached {name}") for name, why in tried]
