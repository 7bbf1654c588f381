"""A group's coordinator moves whenever its broker restarts."""

import asyncio

import pytest
from aiokafka import TopicPartition

from connectors.kafka.connection import open_consumer
from connectors.kafka.progress import GroupProgress
from pipeline.model.wire import Tick
from tests.services.kafka import KafkaCluster
from tests.stream.harness import Stream

pytestmark = pytest.mark.kafka


def test_the_workers_progress_is_still_seen_after_their_groups_coordinator_has_moved(tmp_path, children):
    async def commit(offset):
        async with open_consumer(stream.brokers, "workers") as worker:
            worker.assign([partition := TopicPartition(stream.topics.telemetry, 0)])
            await worker.commit({partition: offset})

    async def follow():
        async with open_consumer(stream.brokers, "workers", follows_partitions=True) as onlooker:
            progress = GroupProgress(onlooker, stream.topics.telemetry, 1)
            await commit(1)
            assert await progress.processed_until() is None
            await asyncio.to_thread(restart_the_coordinator)
            # It learns that the old coordinator is back, and so will ask that one.
            await asyncio.sleep(5)
            await commit(await asyncio.to_thread(stream.send, Tick(2.0)))
            for _ in range(20):
                if await progress.processed_until():
                    return True
                await asyncio.sleep(0.5)
        return False

    def restart_the_coordinator():
        before = stream.describe("__consumer_offsets")[0]["leader"]
        kafka.brokers[before - 1].kill()
        kafka.brokers[before - 1].start()
        assert stream.describe("__consumer_offsets")[0]["leader"] != before

    kafka = KafkaCluster(tmp_path)
    stream = Stream(kafka.address, children)
    try:
        kafka.start()
        stream.send(Tick(1.0))
        assert asyncio.run(follow())
    finally:
        kafka.kill()
