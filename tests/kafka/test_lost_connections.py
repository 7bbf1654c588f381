"""A connection that the broker breaks is reported where it takes effect, and nowhere else."""

import asyncio
import gc
import socket
import struct

import pytest

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import open_admin, open_consumer, open_producer
from connectors.kafka.settings import Brokers
from tests.services.processes import LOOPBACK


class _Resetting(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, _):
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()


@pytest.mark.parametrize("open_client", [open_admin, open_consumer, open_producer])
def test_a_reset_connection_leaves_no_traceback_in_the_log(open_client, monkeypatch):
    async def connect():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: reported.append(context["message"]))
        async with await loop.create_server(_Resetting, LOOPBACK, 0) as server:
            brokers = Brokers([f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}"])
            with pytest.raises(KafkaUnavailableError, match="it closed the connection"):
                async with open_client(brokers):
                    pass

    # This finalizer hides the error only when the garbage collector happens to reach it first.
    monkeypatch.delattr(asyncio.StreamReaderProtocol, "__del__")
    reported = []
    asyncio.run(connect())
    gc.collect()
    assert reported == []
