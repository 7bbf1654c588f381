import json

import pytest

from pipeline.model.records import EndOfInput, Heartbeat, LogText, Record, Role, Rule, SourceFault
from pipeline.model.wire import (
    CorruptMessageError,
    Tick,
    UnknownVersionError,
    decode_diagnosis,
    decode_telemetry,
    encode_diagnosis,
    encode_telemetry,
)
from tests.stream.samples import diagnosis

RECORD = Record(
    cluster="prod",
    labels={"region": "zürich"},
    parts=[
        LogText(source="a.log", text="I0301 12:00:00.000000 1 a.go:1] é\n", origin="a", position=0, near=1772366400.5),
        Role(source="role.yaml", name="reader", rules=[Rule(("get",), ("",), ("pods",))]),
        EndOfInput(),
    ],
)


@pytest.mark.parametrize("message", [RECORD, Tick(1772366400.25)])
def test_telemetry_comes_back_equal(message):
    assert decode_telemetry(encode_telemetry(message)) == message


def test_a_diagnosis_comes_back_equal():
    assert decode_diagnosis(encode_diagnosis(diagnosis())) == diagnosis()


def test_version_1_is_read_even_with_fields_from_a_later_release():
    data = b'{"version":1,"type":"record","new":1,"body":{"cluster":"a","new":2,"parts":[{"type":"end","new":3}]}}'
    assert decode_telemetry(data) == Record(cluster="a", parts=[EndOfInput()])


def test_only_what_a_later_release_added_is_left_out_of_a_record():
    fault = {"stream": "pods", "cause": "denied", "since": 1.0, "detail": "no"}
    faults = [fault | {"stream": "moons"}, fault, fault | {"cause": "eclipsed"}]
    heartbeat = {"type": "heartbeat", "time": 2.0, "covers": ["moons", "logs"], "faults": faults}
    pod = {"type": "pod", "source": "pods", "created": 1.0, "time": 1.0, "state": "orbiting"}
    envelope = json.loads(encode_telemetry(RECORD))
    envelope["body"]["parts"] = [{"type": "moon"}, *envelope["body"]["parts"], pod, 7, heartbeat]

    skipped = []
    record = decode_telemetry(json.dumps(envelope).encode(), skipped.append)
    assert record.labels == RECORD.labels
    assert record.parts == [*RECORD.parts, Heartbeat(time=2.0, covers=["logs"], faults=[SourceFault(**fault)])]
    assert len(skipped) == 6


def test_an_unknown_version_is_named():
    with pytest.raises(UnknownVersionError, match="version 2"):
        decode_telemetry(b'{"version":2,"body":"anything"}')


@pytest.mark.parametrize(
    "data",
    [
        None,
        b"",
        b"\xff\x00",
        b"[]",
        b'{"version":1}',
        b'{"version":1,"type":"tick","body":{"time":"noon"}}',
        b'{"version":1,"type":"record","body":{"cluster":"a","parts":"end"}}',
        b'{"version":1,"type":"record","body":{"parts":[{"type":"other"}]}}',
        b'{"version":1,"type":"other","body":{"cluster":"a","parts":[]}}',
        encode_telemetry(RECORD)[:-5],
        encode_diagnosis(diagnosis()),
    ],
    ids=range(11),
)
def test_anything_else_is_corrupt(data):
    with pytest.raises(CorruptMessageError):
        decode_telemetry(data)
