"""The memory of `notify` by the length of the topic, with the same number open: `python -m benchmarks.notify`.

It delivers to the real Alertmanager, and to stand-ins for a webhook and for traces. Each length is measured twice:
for a restart after everything was delivered, and for a backlog that built up while no `notify` ran.
"""

import argparse
import asyncio
import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from aiokafka import TopicPartition

from benchmarks.figures import note
from connectors.kafka.connection import open_consumer
from connectors.kafka.sending import Outgoing
from connectors.kafka.topics import ensure_topic
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import encode_diagnosis
from tests.services.alertmanager import Alertmanager
from tests.services.kafka import Kafka
from tests.services.processes import Child, Children
from tests.sinks.support import StandIn, firing, resolved
from tests.stream.harness import Stream


def ended(revisions: int) -> Iterator[Diagnosis]:
    for _ in range(revisions // 2):
        yield (diagnosis := firing())
        yield resolved(diagnosis)


def publish(stream: Stream, diagnoses: Iterator[Diagnosis]) -> None:
    stream.write(stream.topics.diagnoses, [Outgoing(encode_diagnosis(each), each.cluster) for each in diagnoses])


def skip_to_the_end(stream: Stream) -> None:
    """Saves every sink's position, as if it had been sent all that is in the topic."""

    async def commit(group: str) -> None:
        async with open_consumer(stream.brokers, group) as consumer:
            consumer.assign(partitions)
            await consumer.commit(await consumer.end_offsets(partitions))

    partitions = [TopicPartition(stream.topics.diagnoses, index) for index in range(stream.topics.partitions or 1)]
    for group, *_ in stream.with_admin(lambda admin: admin.list_consumer_groups()):
        if group.startswith(stream.topics.diagnoses):
            asyncio.run(commit(group))


def peak_megabytes(child: Child) -> float:
    status = Path(f"/proc/{child.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def measure(kafka: Kafka, folder: Path, revisions: int, open_count: int, *, is_delivered: bool) -> tuple[float, float]:
    """The peak in MiB, and the seconds from the start until Alertmanager has the newest diagnosis."""
    children, webhook, traces = Children(folder), StandIn(), StandIn()
    stream = Stream(kafka.address, children, partitions=8)
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "diagnoses"))

    def run_until_alerted(*sinks: str) -> tuple[float, float]:
        publish(stream, iter([newest := firing()]))
        began, child = time.monotonic(), children.schedwatch("notify", *sinks, env=stream.env)
        child.wait_until(lambda: alertmanager.alerts(cluster=newest.cluster), timeout=600)
        seconds = time.monotonic() - began
        if is_delivered:
            child.wait_until(lambda: any(newest.id.encode() in body for body in webhook.accepted), timeout=600)
            child.wait_until(lambda: any(newest.id.encode() in body for body in traces.accepted), timeout=600)
        time.sleep(1)
        peak = peak_megabytes(child)
        child.stop()
        return peak, seconds

    try:
        with Alertmanager(folder / "alertmanager") as alertmanager:
            # For the other sinks, `sinks.backlog` bounds a backlog.
            others = ("--webhook", webhook.url, "--otlp", traces.url) if is_delivered else ()
            sinks = ("--alertmanager", alertmanager.url, *others)
            run_until_alerted(*sinks)
            publish(stream, ended(revisions))
            publish(stream, (firing() for _ in range(open_count)))
            if is_delivered:
                skip_to_the_end(stream)
            return run_until_alerted(*sinks)
    finally:
        children.kill_all()
        webhook.close()
        traces.close()


def main(revisions: int, open_count: int) -> None:
    with TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        for case, is_delivered in (("a restart, three sinks", True), ("a backlog, Alertmanager", False)):
            peaks = []
            for length in (revisions // 10, revisions):
                peak, seconds = measure(kafka, Path(name), length, open_count, is_delivered=is_delivered)
                print(f"{case}, {length:,} revisions, {open_count} open: {peak:.0f} MiB, alerts after {seconds:.1f} s")
                peaks.append(peak)
            print(f"{case}: ten times the revisions take {peaks[1] / peaks[0]:.2f} times the memory")
            note(f"{case}, MiB", peaks[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--revisions", type=int, default=200_000)
    parser.add_argument("--open", type=int, default=200)
    options = parser.parse_args()
    main(options.revisions, options.open)
