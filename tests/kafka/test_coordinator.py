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
            async with asyncio.timeout(90):
                # The onlooker asks the old coordinator only once it knows that this broker is back.
                while len((await onlooker._client.fetch_all_metadata()).brokers()) < len(kafka.brokers):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
                await onlooker._client.force_metadata_update()
                await commit(await asyncio.to_thread(stream.send, Tick(2.0)))
                while not (passed := await progress.processed_until()):  # noqa: ASYNC110
                    await asyncio.sleep(0.5)
                return passed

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
