"""How every client reaches the cluster. No other module builds connection arguments."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from connectors.errors import KafkaUnavailableError, UsageError
from connectors.kafka.aiokafka_patches import patch_aiokafka
from connectors.kafka.keys import keyring_of
from connectors.kafka.security import explain_refusal, faust_credentials, login_arguments
from connectors.kafka.settings import Brokers
from pipeline.stream.ports import SIGNATURE_HEADER
from pipeline.stream.signing import Keyring

_CLIENT_ID = "schedwatch"
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>\d{1,5})")
_CONNECT_SECONDS = 15.0
_CLOSE_SECONDS = 5.0
# By default, a client learns of a new partition after five minutes.
_PARTITIONS_CHECK_MS = 3_000
# Azure drops a connection that is idle for four minutes, and tells neither side.
_IDLE_MS = 180_000

logger = logging.getLogger(__name__)

patch_aiokafka()


class _SigningProducer(AIOKafkaProducer):  # type: ignore[misc]
    """Every record is signed here, so that no writer can forget to. A telemetry record's key is its cluster."""

    def __init__(self, keyring: Keyring, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._keyring = keyring

    async def send(self, topic: str, value: bytes, key: bytes | None = None, *where: Any, **more: Any) -> Any:
        if signature := self._keyring.signature((key or b"").decode(errors="replace"), value):
            more["headers"] = [*(more.get("headers") or ()), (SIGNATURE_HEADER, signature)]
        return await super().send(topic, value, key, *where, **more)


def client_arguments(brokers: Brokers) -> dict[str, Any]:
    """For aiokafka's producer, consumer and admin client alike."""
    own = {"client_id": _CLIENT_ID, "connections_max_idle_ms": _IDLE_MS}
    return {"bootstrap_servers": _checked(brokers), **own, **login_arguments(brokers.security)}


def faust_arguments(brokers: Brokers) -> dict[str, Any]:
    """The same connection, as Faust's settings."""
    urls = [f"kafka://{address}" for address in _checked(brokers)]
    return {"broker": urls, "broker_client_id": _CLIENT_ID, "broker_credentials": faust_credentials(brokers.security)}


@asynccontextmanager
async def open_admin(brokers: Brokers) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_arguments(brokers))
    try:
        await _start(admin, brokers)
        if not admin._client.cluster.brokers():
            why = "it lists no brokers, as when it is starting"
            # aiokafka overlooks that an OAuth token was refused, and takes the error that follows for an empty cluster.
            if brokers.security.mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
                why = "it refused the login in kafka_security, or is still starting"
            raise KafkaUnavailableError(f"cannot reach Kafka at {brokers}: {why}")
        with named_failures(brokers):
            yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def open_producer(brokers: Brokers) -> AsyncIterator[AIOKafkaProducer]:
    """An idempotent producer: it keeps order through retries, and retries for as long as the broker is away."""
    producer = _SigningProducer(
        keyring_of(brokers.signing),
        **client_arguments(brokers),
        enable_idempotence=True,
        compression_type=None if brokers.compression == "none" else brokers.compression,
        max_batch_size=256 * 1024,
        metadata_max_age_ms=_PARTITIONS_CHECK_MS,
    )
    try:
        await _start(producer, brokers)
        with named_failures(brokers):
            yield producer
    finally:
        await _stop(producer)


@asynccontextmanager
async def open_consumer(
    brokers: Brokers, group: str | None = None, fetch_wait_ms: int = 500, *, follows_partitions: bool = False
) -> AsyncIterator[AIOKafkaConsumer]:
    """The consumer commits under `group`, but joins that group only if it subscribes to topics."""
    consumer = AIOKafkaConsumer(
        **client_arguments(brokers),
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=fetch_wait_ms,
        metadata_max_age_ms=_PARTITIONS_CHECK_MS if follows_partitions else _IDLE_MS,
    )
    try:
        await _start(consumer, brokers)
        with named_failures(brokers):
            yield consumer
    finally:
        await _stop(consumer)


@contextmanager
def named_failures(brokers: Brokers) -> Iterator[None]:
    """Turns the client's errors into one that names the cluster. Each client that is opened here does so."""
    try:
        yield
    except KafkaError as error:
        raise KafkaUnavailableError(f"Kafka at {brokers} failed: {error}") from error


def _checked(brokers: Brokers) -> list[str]:
    if not brokers.addresses:
        raise UsageError("no Kafka broker: give --kafka HOST:PORT, or set SCHEDWATCH_KAFKA")
    addresses = [address.strip() for item in brokers.addresses for address in item.split(",")]
    for address in addresses:
        if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match["port"]) < 65536:
            raise UsageError(f"a Kafka broker is HOST:PORT, got {address!r}")
    return addresses


async def _start(client: AIOKafkaAdminClient | AIOKafkaProducer | AIOKafkaConsumer, brokers: Brokers) -> None:
    unreachable = f"cannot reach Kafka at {brokers}"
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await client.start()
    except TimeoutError as error:
        raise KafkaUnavailableError(f"{unreachable}: no answer in {_CONNECT_SECONDS:g} s") from error
    except (KafkaConnectionError, OSError) as error:
        raise KafkaUnavailableError(f"{unreachable}: {await _why_refused(brokers)}") from error
    except KafkaError as error:
        raise KafkaUnavailableError(f"{unreachable}: {error}") from error


async def _why_refused(brokers: Brokers) -> str:
    """aiokafka only logs why it could not bootstrap, so connect once more to learn it."""
    for address in _checked(brokers):
        host, _, port = address.rpartition(":")
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                connection = await create_conn(host.strip("[]"), int(port), **login_arguments(brokers.security))
                try:
                    # That a login is missing shows only at the first request.
                    await connection.send(MetadataRequest([]))
                finally:
                    connection.close()
        except (OSError, KafkaError) as error:
            if reason := explain_refusal(error):
                return reason
    return "no broker accepted the connection"


async def _stop(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    # While the broker is away, stop() waits for ever on what is still queued. After an interrupted request, it can
    # also raise the cancellation of one of its own tasks, which must not pass for that of its caller.
    stopping = asyncio.create_task(client.stop())
    try:
        await asyncio.wait([stopping], timeout=_CLOSE_SECONDS)
    finally:
        stopping.cancel()
    if not stopping.done() or stopping.cancelled() or stopping.exception():
        logger.debug("a Kafka client did not stop cleanly")
        await (client.client if isinstance(client, AIOKafkaProducer) else client._client).close()
