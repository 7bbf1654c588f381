"""What the commands that use Kafka share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from connectors.kafka.errors import KafkaSettingError, KafkaUnavailableError
from pipeline.health import Health
from schedwatch.errors import ServiceError, UsageError
from schedwatch.settings import Settings

Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")]
Partitions = Annotated[int | None, Option(metavar="N", help="Partitions of each new topic. Default: 8.")]
Replication = Annotated[
    int | None, Option(metavar="N", help="Replicas of each new topic. Default: 3, or every broker if there are fewer.")
]


@contextmanager
def kafka_failures_reported() -> Iterator[None]:
    """Gives Kafka's failures their exit status."""
    try:
        yield
    except KafkaSettingError as error:
        raise UsageError(str(error)) from error
    except KafkaUnavailableError as error:
        raise ServiceError(str(error)) from error


async def relay_job(settings: Settings, health: Health) -> None:
    """Relays other shippers' topics until it is cancelled."""
    from connectors.sources.relay.relay import Relay
    from connectors.sources.relay.translation import Translator

    def translator() -> Translator:
        return Translator(settings.cluster, settings.shippers.cluster_field, settings.pass_labels)

    await Relay(settings.brokers, settings.topics, settings.shippers, settings.labels, translator, health).run()
