"""Plays recorded incidents into Kafka as if they were happening now, each sub-folder as a live cluster of that name.

    python deploy/compose/replay.py examples

Kafka is named by SCHEDWATCH_KAFKA. After its recording a cluster stays as it was left, until this is stopped.
"""

import asyncio
import logging
import sys
import time
from pathlib import Path

from connectors.errors import CommandError
from connectors.sources.live.collector import Deliver
from connectors.sources.live.kafka_delivery import kafka_delivery
from connectors.tasks import run_until_one_ends
from schedwatch.replay import Replay
from schedwatch.service import Service, run_service
from schedwatch.settings import Settings, load_settings

logger = logging.getLogger("schedwatch.replay")


async def _play(replay: Replay, deliver: Deliver) -> None:
    while True:
        await deliver(replay.record_at(time.time()))
        await asyncio.sleep(1)


async def _play_all(folders: list[Path], settings: Settings, service: Service) -> None:
    async with kafka_delivery(settings.brokers, settings.topics, service.health) as deliver:
        replays = [Replay(folder, settings, time.time()) for folder in folders]
        service.health.ready = True
        logger.info("replaying %s", ", ".join(folder.name for folder in folders))
        await run_until_one_ends(*(_play(replay, deliver) for replay in replays))


def main() -> None:
    folders = [path for path in sorted(Path(sys.argv[1]).iterdir()) if path.is_dir()]
    try:
        settings = load_settings(None)
        run_service(lambda service: service.until_stopped(_play_all(folders, settings, service)), settings.listen)
    except CommandError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
