"""Adds partitions to the telemetry topic, and moves each cluster's state to the partition that its records now go to.

No worker may run meanwhile. Collectors go on, and one engine here takes the records that no worker has read. The
whole result is stored as a plan before any snapshot is replaced, so an interrupted run can be finished.
"""

import asyncio
import time
from contextlib import aclosing

from aiokafka.admin import NewPartitions
from msgspec import Struct, structs

from connectors.errors import KafkaUnavailableError, UsageError
from connectors.kafka.connection import open_admin
from connectors.kafka.keys import hub_keyring
from connectors.kafka.replay import stored_telemetry
from connectors.kafka.settings import Brokers, TopicSettings, WorkerSettings
from connectors.kafka.topics import existing_partitions, partition_of
from connectors.kafka.worker_topics import KafkaTopics, open_topics
from pipeline.engine import EngineState
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.model.wire import WireError
from pipeline.stream.ports import Source, worker_group
from pipeline.stream.snapshot import StateSnapshot, decode_snapshot, encode_snapshot
from pipeline.stream.stages import Clusters

# Collectors and relays look for new partitions every 3 s. After this time, none writes to a cluster's old partition.
_SETTLE_SECONDS = 10.0
_GROWTH_SECONDS = 60.0


class _Plan(Struct):
    # The new snapshot of each partition. The list is emptied once all have been saved.
    snapshots: list[StateSnapshot[EngineState]] = []


async def repartition(brokers: Brokers, names: TopicSettings, worker: WorkerSettings, policy: FleetPolicy) -> str:
    """Grows the topics to `names.partitions`, or else to the larger one's count. Returns a message for a person."""
    hub_keyring(brokers)
    before = await existing_partitions(brokers, names.snapshots)
    least = max(before, await existing_partitions(brokers, names.telemetry))
    if (total := names.partitions or least) < least:
        raise UsageError(f"there are {least} partitions already, and Kafka cannot remove any")
    await _check_no_worker_runs(brokers, names)
    await _grow(brokers, names.telemetry, total)
    async with open_topics(brokers, names, worker, total) as topics:
        stored = await topics.repartition_plans.load(0)
        plan = decode_snapshot(stored, _Plan).state if stored else _Plan()
        if not plan.snapshots:
            old = [await _snapshot_of(topics, names, index) for index in range(before)]
            if before == total and all(each.partitions in (None, total) for each in old):
                return f"{names.telemetry} and its state have {total} partitions already."
            for index, snapshot in enumerate(old):
                # The old count is stored in each snapshot, so that a worker that is started too early refuses it.
                snapshot.partitions = snapshot.partitions or before
                await topics.cluster_snapshots.save(index, encode_snapshot(snapshot))
            plan = await _Mover(topics, names.telemetry, policy, old).plan()
            await _check_no_worker_runs(brokers, names)
            await topics.repartition_plans.save(0, encode_snapshot(StateSnapshot(0, plan)))
    await _grow(brokers, names.snapshots, len(plan.snapshots))
    # A producer that was open before may not know of the new partitions yet.
    async with open_topics(brokers, names, worker, total) as topics:
        for index, snapshot in reversed(list(enumerate(plan.snapshots))):
            await topics.cluster_snapshots.load(index)
            await topics.cluster_snapshots.save(index, encode_snapshot(snapshot))
        await topics.repartition_plans.load(0)
        await topics.repartition_plans.save(0, encode_snapshot(StateSnapshot(0, _Plan())))
    if len(plan.snapshots) < total:
        return await repartition(brokers, names, worker, policy)
    moved = sum(len(each.moved_away) for each in plan.snapshots)
    return f"{names.telemetry} has {total} partitions; clusters moved: {moved}. Start the workers again."


async def _snapshot_of(topics: KafkaTopics, names: TopicSettings, index: int) -> StateSnapshot[EngineState]:
    if not (data := await topics.cluster_snapshots.load(index)):
        return StateSnapshot((await topics.offsets(Source(names.telemetry, index))).start, EngineState())
    try:
        return decode_snapshot(data, EngineState)
    except WireError as error:
        raise UsageError(f"cannot read the snapshot in {names.snapshots}/{index}: {error}") from error


class _Mover:
    def __init__(
        self, topics: KafkaTopics, telemetry: str, policy: FleetPolicy, old: list[StateSnapshot[EngineState]]
    ) -> None:
        self._topics = topics
        self._sources = [Source(telemetry, index) for index in range(topics.partitions)]
        self._next_offsets = [each.next_offset for each in old] + [0] * (topics.partitions - len(old))
        state = EngineState(revision_floor=max(each.state.revision_floor for each in old))
        state.last_tick = max((each.state.last_tick for each in old if each.state.last_tick), default=None)
        # Pairs of a cluster and a partition that has had its state or its records.
        self._known_in: set[tuple[str, int]] = set()
        for index, snapshot in enumerate(old):
            for name, cluster in snapshot.state.clusters.items():
                key = cluster.shared_name or name
                self._known_in.add((key, index))
                # A worker may have begun a second state for the cluster before it noticed the new partitions.
                if name not in state.clusters or partition_of(key, snapshot.partitions or len(old)) == index:
                    state.clusters[name] = cluster
        self._stage = Clusters(policy, state)

    async def plan(self) -> _Plan:
        await asyncio.sleep(_SETTLE_SECONDS)
        unread = {}
        for source, next_offset in zip(self._sources, self._next_offsets, strict=True):
            stored_range = await self._topics.offsets(source)
            if stored_range.start > next_offset:
                self._stage.note_missed("some of its telemetry expired in Kafka before a worker had read it")
            unread[source] = range(max(stored_range.start, next_offset), stored_range.stop)
        # A cluster's records in its old partition are older than those in its new one.
        await self._apply(unread, are_at_home=False)
        await self._apply(unread, are_at_home=True)
        self._next_offsets = [offsets.stop for offsets in unread.values()]
        return _Plan([self._snapshot(index) for index in range(len(self._sources))])

    async def _apply(self, unread: dict[Source, range], *, are_at_home: bool) -> None:
        for source, offsets in unread.items():
            async with aclosing(self._topics.read(source, offsets)) as values:
                async for stored in values:
                    # Ticks are left out: they only measure silence, and each partition has its own.
                    record = stored_telemetry(stored, self._topics.keyring)
                    home = isinstance(record, Record) and self._home_of(record.cluster)
                    if isinstance(record, Record) and (home == source.partition) == are_at_home:
                        self._known_in.add((record.cluster, source.partition))
                        await self._topics.publish(*self._stage.apply_or_set_aside(record))

    def _snapshot(self, index: int) -> StateSnapshot[EngineState]:
        clusters = self._stage.state.clusters.items()
        own = {name: cluster for name, cluster in clusters if self._home_of(cluster.shared_name or name) == index}
        moved_away = sorted(name for name, was_in in self._known_in if was_in == index != self._home_of(name))
        state = structs.replace(self._stage.state, clusters=own)
        return StateSnapshot(self._next_offsets[index], state, len(self._sources), moved_away)

    def _home_of(self, cluster: str) -> int:
        return partition_of(cluster, len(self._sources))


async def _check_no_worker_runs(brokers: Brokers, names: TopicSettings) -> None:
    async with open_admin(brokers) as admin:
        [response] = await admin.describe_consumer_groups([worker_group(names.telemetry)])
    if members := response.to_object()["groups"][0]["members"]:
        raise UsageError(f"stop every worker first; in the group {worker_group(names.telemetry)}: {len(members)}")


async def _grow(brokers: Brokers, topic: str, total: int) -> None:
    if await existing_partitions(brokers, topic) >= total:
        return
    async with open_admin(brokers) as admin:
        await admin.create_partitions({topic: NewPartitions(total)})
    deadline = time.monotonic() + _GROWTH_SECONDS
    while await existing_partitions(brokers, topic) < total:
        if time.monotonic() > deadline:
            raise KafkaUnavailableError(f"Kafka at {brokers} did not add partitions to {topic} in time")
        await asyncio.sleep(0.2)
