"""Fills the board from Kafka. It saves no position, so any number of servers can run, each with all that is there."""

from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from connectors.kafka.profiles import follow_profiles
from connectors.sinks.kafka_feed import KafkaFeed
from connectors.tasks import run_until_one_ends
from pipeline.model.wait_figures import WaitReport
from schedwatch.service import Service
from schedwatch.settings import Settings
from schedwatch.views.wording import moment
from schedwatch.web.board import Board
from schedwatch.web.server import serving

# Four times the watchdog's interval.
_SILENCE = timedelta(minutes=2)


async def serve_from_kafka(service: Service, settings: Settings) -> None:
    board, health = Board(settings.web.history), service.health

    async def follow_diagnoses() -> None:
        async with KafkaFeed(settings.brokers, settings.topics, "serve") as feed:
            while True:
                health.progressed("diagnoses")
                for diagnosis in await feed.read():
                    board.add(diagnosis)
                health.ready = health.ready or await feed.is_caught_up()

    async def follow_clusters() -> None:
        profiles = follow_profiles(settings.brokers, settings.topics, settings.worker.repeat_seconds)
        async with aclosing(profiles):
            async for batch in profiles:
                health.progressed("clusters")
                for item in batch:
                    if isinstance(item, WaitReport):
                        board.add_waits(item)
                    else:
                        board.add_profile(item)

    def warning() -> str | None:
        if not health.ready:
            return "Still reading from Kafka. What is shown is not complete yet."
        if board.alive_at is None:
            return "No worker has been heard from, so nothing is being diagnosed. Is schedwatch process running?"
        if datetime.now(UTC) - board.alive_at > _SILENCE:
            return f"No worker has been heard from since {moment(board.alive_at)}. What is shown may be out of date."
        return None

    async with serving(board, service, settings, warning):
        await service.until_stopped(run_until_one_ends(follow_diagnoses(), follow_clusters()))
