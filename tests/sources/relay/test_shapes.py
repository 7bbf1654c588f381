"""Each shipper's records give the diagnoses of the bare input, from a file and from a topic."""

import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.sources.relay.translation import Message, Translator
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import EndOfInput, LogText, Record
from pipeline.model.wire import decode_telemetry, encode_telemetry
from pipeline.parse.payloads import LARGEST_PAYLOAD
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings
from tests.sources.relay import shapes
from tests.sources.relay.incident import RECORDED, events, log_lines, outcome
from tests.sources.relay.shapes import CLUSTER, EVENT_SHAPES, LOG_SHAPES, Logged, as_bytes

OUTAGE, PENDING = "apiserver-outage-1.34", "missing-label-1.34"
NOW = 1_800_000_000.0
LINE = Logged(NOW, 'I0115 08:00:00.000000       1 server.go:175] "Starting Kubernetes Scheduler" version="v1.34.3"')


def diagnosed(records):
    engine = Engine(FleetPolicy())
    return outcome([diagnosis for record in records for diagnosis in engine.apply(record)])


def from_files(*paths, cluster="unnamed"):
    return diagnosed(SavedInput(list(map(str, paths)), Settings(year=2026), cluster).records())


def translate(*records, cluster=None, field=None):
    """The parts, each with its cluster, and the problems."""
    translator = Translator(cluster, field, ())
    results = [translator.translate(Message("logs", 0, at, NOW, as_bytes(each))) for at, each in enumerate(records)]
    parts = [(timed.cluster, timed.part) for found, _ in results for timed in found]
    return parts, [problem for _, problem in results if problem]


def ended(parts):
    records = [Record(cluster=cluster, parts=[part]) for cluster, part in [*parts, (CLUSTER, EndOfInput())]]
    return [decode_telemetry(encode_telemetry(record)) for record in records]


def file_content(shape, records):
    if shape is shapes.otlp_proto:
        return b"".join(len(record).to_bytes(4) + record for record in records)
    # Firehose joins CloudWatch's gzip payloads with nothing between them.
    return b"".join(records) if shape is shapes.eks else b"".join(as_bytes(record) + b"\n" for record in records)


@pytest.fixture(scope="module")
def bare_outage():
    expected = from_files(*sorted((RECORDED / OUTAGE).glob("*.log")), cluster=CLUSTER)
    assert {"apiserver_unreachable", "leader_election"} <= {kind for _, kind, *_ in expected}
    return expected


@pytest.mark.parametrize("shape", LOG_SHAPES)
def test_a_log_in_a_file(shape, bare_outage, tmp_path):
    (path := tmp_path / "export").write_bytes(file_content(shape, [shape(line) for line in log_lines(OUTAGE)]))
    assert from_files(path) == bare_outage


def test_a_file_that_is_one_otlp_request(bare_outage, tmp_path):
    (path := tmp_path / "export").write_bytes(b"".join(map(shapes.otlp_proto, log_lines(OUTAGE))))
    assert from_files(path) == bare_outage


@pytest.mark.parametrize("shape", LOG_SHAPES)
def test_a_log_on_a_topic(shape, bare_outage):
    parts, problems = translate(*map(shape, log_lines(OUTAGE)))
    assert (diagnosed(ended(parts)), problems) == (bare_outage, [])


@pytest.mark.parametrize("shape", EVENT_SHAPES)
def test_events_in_a_file_and_on_a_topic(shape, tmp_path):
    expected = from_files(RECORDED / PENDING / "events.json", cluster=CLUSTER)
    assert "failed_scheduling" in {kind for _, kind, *_ in expected}
    records = [shape(event, time) for event, time in events(PENDING)]
    (path := tmp_path / "export").write_bytes(file_content(shape, records))
    assert from_files(path) == expected
    assert diagnosed(ended(translate(*records)[0])) == expected


def test_records_that_are_relayed_again_from_any_offset_are_applied_once():
    parts, _ = translate(*map(shapes.fluent_bit, log_lines("missing-permission-informer-1.34")))

    def final(parts):
        engine = Engine(FleetPolicy())
        return [diagnosis for record in ended(parts) for diagnosis in engine.apply(record)]

    chance = random.Random(1)
    for _ in range(5):
        committed, sent = sorted(chance.sample(range(len(parts)), 2))
        assert final(parts[:sent] + parts[committed:]) == final(parts) != []


@pytest.mark.parametrize(
    ("record", "field", "expected"),
    [
        (shapes.fluent_bit(LINE), None, CLUSTER),
        (shapes.fluent_bit(LINE) | {"cluster": None}, None, "fixed"),
        (shapes.fluent_bit(LINE) | {"env": {"site.name": "east"}}, "env.site.name", "east"),
        (shapes.fluent_bit(LINE) | {"env": 7}, "env.site.name", CLUSTER),
        (shapes.otlp(LINE.text, NOW, {"deployment.site": "west"}), "deployment.site", "west"),
        (LINE.text.encode(), None, "fixed"),
    ],
)
def test_the_cluster_comes_from_the_field_then_the_record_then_the_fixed_value(record, field, expected):
    [(cluster, _)], _ = translate(record, cluster="fixed", field=field)
    assert cluster == expected


def test_an_entry_over_several_records_is_whole_and_holds_the_offset_back():
    translator = Translator(None, None, ())

    def feed(offset, text, **fields):
        value = as_bytes(shapes.fluent_bit(LINE._replace(text=text)) | fields)
        found, _ = translator.translate(Message("logs", 0, offset, NOW, value))
        return [timed.part.text[44:] for timed in found], translator.safe_offset

    header = LINE.text[:44]
    assert feed(0, f'{header} "Using" config=<') == ([], 0)
    assert feed(1, "\tkind: Kube", logtag="P") == ([], 0)
    assert feed(2, "Scheduler") == ([], 0)
    assert feed(3, " >") == ([' "Using" config="kind: KubeScheduler"\n'], 4)
    assert feed(4, f"{header} cut", logtag="P") == ([], 4)
    assert list(translator.overdue(NOW + 1)) == []
    assert [timed.part.text[44:] for timed in translator.overdue(NOW + 60)] == [" cut\n"]
    assert translator.safe_offset == 5


def test_a_line_that_fluent_bit_has_joined_is_whole_though_marked_partial():
    [(_, log)], _ = translate(shapes.fluent_bit(LINE) | {"_p": "P"})
    assert log.text == f"{LINE.text}\n"


def test_another_components_json_log_is_left_out_though_the_shipper_parsed_it():
    def parsed(container):
        return shapes.otlp({"ts": 1, "msg": "Leaderelection lost"}, NOW, {"k8s.container.name": container})

    parts, _ = translate(parsed("kube-controller-manager"), parsed("kube-scheduler"))
    assert [json.loads(part.text)["msg"] for _, part in parts] == ["Leaderelection lost"]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"log": "cut', "not valid JSON"),
        (b'{"order": 7}', "no known shipper's shape"),
        (b"\x82\xa3log\xa1x\xc0", "neither JSON, OTLP nor a klog line"),
        (shapes.eks(LINE)[:-12], "damaged gzip"),
        (gzip.compress(bytes(LARGEST_PAYLOAD + 1), 1), "more than the limit"),
        (shapes.fluent_bit(LINE) | {"cluster": None}, "names no usable cluster"),
        (shapes.fluent_bit(LINE) | {"cluster": "x" * 300}, "names no usable cluster"),
    ],
    ids=range(7),
)
def test_what_cannot_be_used_has_a_reason(value, reason):
    parts, [problem] = translate(value)
    assert (parts, reason in problem) == ([], True)


@pytest.mark.parametrize(
    "value",
    [b"", {"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "ping"}]}, {"events": [], "nextToken": "a"}],
)
def test_a_sound_record_with_nothing_in_it_is_no_problem(value):
    assert translate(value) == ([], [])


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)
_SAMPLES = [record for shape in LOG_SHAPES if isinstance(record := shape(LINE), dict)]
_SAMPLES += [shape(*events(PENDING)[0]) for shape in EVENT_SHAPES]


@st.composite
def _damaged(draw, value):
    """With one value, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or not draw(st.integers(0, 7)):
        return draw(_JSON)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(_damaged(value[key]))
    return copy


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.sampled_from(_SAMPLES).flatmap(_damaged) | st.binary())
@pytest.mark.slow
def test_no_record_raises_in_the_relay_or_the_engine(record):
    parts, _ = translate(record, cluster=CLUSTER, field="kubernetes.pod_name")
    assert all(part.text.count("\n") == len(part.lines) for _, part in parts if isinstance(part, LogText))
    diagnosed(ended(parts))
