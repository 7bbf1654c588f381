import asyncio
import gzip

import pytest
from aiokafka import ConsumerRecord

from connectors.kafka.connection import open_producer
from connectors.kafka.dead_letters import DeadLetters
from connectors.kafka.topics import ensure_topic

pytestmark = pytest.mark.kafka


def test_a_dead_letter_keeps_the_masked_start_of_a_text_and_nothing_of_other_bytes(stream):
    text = b'{"password": "hunter2222"}\n'
    long = b"a" * 980 + b" redis://:" + b"hunter2222" * 9 + b"@cache" + b" b" * 1000
    values = [text, long, gzip.compress(text), b"\n\x0c\x12\x0ahunter2222", text.decode().encode("utf-16")]

    async def write():
        await ensure_topic(stream.brokers, stream.topics, "dead_letters")
        async with open_producer(stream.brokers) as producer:
            letters = DeadLetters(producer, stream.topics.dead_letters)
            for offset, value in enumerate(values):
                letters.add(ConsumerRecord("shipped", 2, offset, 0, 0, None, value, None, 0, len(value), []), "junk")
            await letters.flush()

    asyncio.run(write())
    letters = stream.read(stream.topics.dead_letters)
    starts = [b'{"password": "[masked]"}\n', b"a" * 980 + " redis://:[masked]@…".encode()]
    assert [letter.value for letter in letters] == [*starts, b"", b"", b""]
    places = [[dict(letter.headers)[key] for key in ("topic", "partition", "offset", "size")] for letter in letters]
    assert places == [[b"shipped", b"2", b"%d" % offset, b"%d" % len(value)] for offset, value in enumerate(values)]
