"""What keeps a collector's pace from being limited by anything but the processor."""

import asyncio

from connectors.sources.live import collector
from connectors.sources.settings import LiveSettings
from pipeline.model.records import LogText
from tests.workload import busy_log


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
