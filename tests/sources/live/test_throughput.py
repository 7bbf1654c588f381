"""What keeps a collector's pace from being limited by anything but the processor."""

import asyncio
from importlib import import_module

from aiokafka.codec import zstd_decode, zstd_encode
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from connectors.sources.live import collector
from connectors.sources.live_settings import LiveSettings
from pipeline.model.records import LogText
from tests.workload import busy_log

_ZSTD = 4
_BATCH_HEADER_BYTES = 61


def test_a_full_outbox_is_sent_without_waiting_for_the_next_flush(tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "_FLUSH_SECONDS", 3600)
    text = "".join(busy_log(30_000))
    (path := tmp_path / "scheduler.log").write_text(text)
    assignment = collector.Assignment("a", None, LiveSettings(log_files=[str(path)]), {}, [], "UTC", [])
    sent = []

    async def run():
        async def deliver(record):
            sent.append("".join(part.text for part in record.parts if isinstance(part, LogText)))
            if len(sent) == 3:
                running.cancel()

        running = asyncio.create_task(collector.Collector(assignment).run(deliver))
        await asyncio.wait([running], timeout=120)

    asyncio.run(run())
    assert len(sent) == 3
    assert min(map(len, sent)) >= 1 << 20
    assert text.startswith("".join(sent))


def test_batches_are_compressed_at_the_fastest_level():
    import_module("connectors.kafka.connection")
    builder = DefaultRecordBatchBuilder(2, _ZSTD, False, -1, -1, -1, 1 << 20)
    builder.append(0, 0, None, "".join(busy_log(1000)).encode(), [])
    compressed = bytes(builder.build()[_BATCH_HEADER_BYTES:])
    records = zstd_decode(compressed)
    assert compressed == zstd_encode(records, level=1) != zstd_encode(records)
