import asyncio

import pytest

from connectors.kafka.telemetry import open_telemetry_writer
from pipeline.model.records import EndOfInput, Event, Heartbeat, IntendedConfig, LogText, Record, SourceFault
from pipeline.model.wire import decode_telemetry
from tests.stream.harness import case_paths

pytestmark = pytest.mark.kafka


def test_records_are_keyed_by_cluster_and_end_with_the_end_of_input(stream):
    result = stream.run("collect", "--cluster", "prod", "--label", "region=eu", *case_paths("burst-1.34"))
    assert (result.returncode, result.stdout) == (0, "")
    assert f"to {stream.topics.telemetry}" in result.stderr

    stored = stream.read(stream.topics.telemetry)
    assert {record.key for record in stored} == {b"prod"}
    last = decode_telemetry(stored[-1].value)
    assert (last.cluster, last.labels, last.parts[-1]) == ("prod", {"region": "eu"}, EndOfInput())


def test_an_oversized_record_is_split_and_loses_only_a_part_that_can_never_fit(stream, caplog):
    def part(name, size):
        return LogText(source=name, text="x" * size, origin=name, position=0, near=0.0)

    first, second, huge = part("first", 600_000), part("second", 600_000), part("huge", 2_000_000)

    async def send():
        async with open_telemetry_writer(stream.brokers, stream.topics) as writer:
            await writer.send(Record(cluster="prod", parts=[first, second, huge, EndOfInput()]))

    asyncio.run(send())
    stored = [decode_telemetry(record.value) for record in stream.read(stream.topics.telemetry)]
    assert [part for record in stored for part in record.parts] == [first, second, EndOfInput()]
    assert "too large for a record" in caplog.text
    assert "huge" in caplog.text


def test_a_log_too_large_for_a_record_is_cut_between_entries(stream):
    entries = [f"{number:099}\n" for number in range(25_000)]
    stream.ship(
        [Record(cluster="prod", parts=[LogText(source="a", text="".join(entries), origin="a", position=7, near=0)])]
    )
    logs = [decode_telemetry(record.value).parts[0] for record in stream.read(stream.topics.telemetry)]
    assert "".join(log.text for log in logs) == "".join(entries)
    assert [log.position - 7 for log in logs] == [int(log.text[:99]) for log in logs] == [0, 6250, 12_500, 18_750]


def test_the_private_key_in_a_saved_configuration_never_reaches_kafka(stream, tmp_path):
    (tmp_path / "config.yaml").write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        "extenders:\n- urlPrefix: https://extender\n  tlsConfig: {keyData: dmVyeS1wcml2YXRl}\n"
    )
    stream.collect("prod", [tmp_path / "config.yaml"])
    stored = b"".join(record.value for record in stream.read(stream.topics.telemetry))
    assert b"https://extender" in stored
    assert b"dmVyeS1wcml2YXRl" not in stored


def test_whatever_a_source_gives_the_writer_is_masked(stream):
    log = LogText(source="a", text="token=hunter2222\n", origin="a", position=0, near=0)
    beat = Heartbeat(time=1, faults=[SourceFault("events", "denied", 1, "password=hunter2222")])
    config = IntendedConfig(source="a", document={"extenders": [{"tlsConfig": {"keyData": "hunter2222"}}]})

    async def send():
        async with open_telemetry_writer(stream.brokers, stream.topics) as writer:
            await writer.send(Record(cluster="prod", parts=[log, beat, config]))

    asyncio.run(send())
    [stored] = stream.read(stream.topics.telemetry)
    assert len(decode_telemetry(stored.value).parts) == 3
    assert b"hunter2222" not in stored.value


def test_a_long_denial_is_masked_and_then_cut(stream):
    opening = 'admission webhook "a" denied the request: ' + "a " * 570
    about = {"source": "a", "kind": "ReplicaSet", "name": "web", "reporter": None, "first_time": 1, "time": 1}
    event = Event(**about, reason="FailedCreate", message=f"{opening}r://:{'hunter2222' * 9}@cache{' b' * 900}")
    stream.ship([Record(cluster="prod", parts=[event])])
    [stored] = stream.read(stream.topics.telemetry)
    assert decode_telemetry(stored.value).parts[0].message == f"{opening}r://:[masked]@cac…"
