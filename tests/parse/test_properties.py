"""Whatever the input, nothing raises; and however it is delivered, the result is the same."""

import json
import random
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.engine import Engine, EngineState
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import LogText, Record
from pipeline.parse.saved.chunks import NotReadable, read_chunks
from pipeline.parse.saved.dating import Fallback
from pipeline.parse.saved.merge import as_records, merge
from pipeline.parse.saved.reading import ReadOptions, Tally
from pipeline.placement.failing import SavedCluster
from tests.commands.running import RECORDED, inputs_of
from tests.commands.test_pasted import NAMED, ROLE, VOCABULARY, log
from tests.schema import validate
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster

CASES = ["apiserver-outage-1.34", "ha-crash-1.25", "burst-clears-1.34", "missing-permission-lease-restored-1.34"]
OBJECTS = [
    *json.loads((RECORDED / "missing-label-1.34/objects.json").read_text())["items"],
    *json.loads((RECORDED / "missing-label-1.34/events.json").read_text())["items"],
    json.loads((RECORDED / "no-leader-1.34/leases.jsonl").read_text().splitlines()[0]),
    {"kind": "KubeSchedulerConfiguration", "profiles": [{"plugins": {"score": {"disabled": [{"name": "A"}]}}}]},
    {"kind": "ClusterRole", "metadata": {"name": "r"}, "rules": [{"verbs": ["get"], "resources": ["pods"]}]},
]
SAMPLES = [*NAMED.values(), ROLE, *map(log, VOCABULARY.values()), *(json.dumps(item, indent=1) for item in OBJECTS)]


def records_of(*texts):
    tally = Tally()
    readers = [
        read_chunks(iter([text]), f"input {index}", tally, ReadOptions(["team"])) for index, text in enumerate(texts)
    ]
    inputs = [(next(reader), reader) for reader in readers]
    return list(as_records(merge(inputs, Fallback(START + 3e7, 2026), tally), "alpha", {}))


def final(records, *, restart=False):
    """The last revision of each diagnosis, but for its number."""
    engine, latest = Engine(FleetPolicy()), {}
    for record in records:
        latest |= {found.id: msgspec.to_builtins(found) | {"revision": 1} for found in engine.apply(record)}
        if restart:
            engine = Engine(FleetPolicy(), msgspec.json.decode(msgspec.json.encode(engine.state), type=EngineState))
    return latest


def assert_is_digested(*texts):
    with suppress(NotReadable):
        records = msgspec.json.decode(msgspec.json.encode(records_of(*texts)), type=list[Record])
        for diagnosis in final(records, restart=True).values():
            validate(diagnosis)


@st.composite
def excerpts(draw):
    sample = draw(st.sampled_from(SAMPLES))
    start = draw(st.integers(0, len(sample)))
    return draw(st.sampled_from([sample, sample[start:], sample[:start]]))


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(excerpts() | st.text(max_size=30) | st.sampled_from('\n"{}[]|:=<@\\'), max_size=8))
def test_no_text_makes_anything_raise(pieces):
    assert_is_digested("".join(pieces))


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "kind", "a"]), inner),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from(OBJECTS), json_values, st.data())
def test_no_value_in_any_field_of_an_object_makes_anything_raise(item, value, data):
    item = holder = json.loads(json.dumps(item))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not holder[key] or not isinstance(holder[key], dict | list) or not data.draw(st.integers(0, 3)):
            break
        holder = holder[key]
    holder[key] = value
    assert_is_digested(json.dumps([item, *OBJECTS[:3]]), log(lines.configured(16), lines.denied("pods")))
    saved = SavedCluster()
    for each in [*OBJECTS, item]:
        saved.add(each)
    msgspec.json.encode(list(saved.explained()))


def recut(records, rng):
    """The same parts in other batches, logs split at other lines, and some sent twice."""
    parts = []
    for part in (part for record in records for part in record.parts):
        if not isinstance(part, LogText):
            parts.append(part)
            continue
        entries = part.text.splitlines(keepends=True)
        cuts = sorted({0, len(entries), *rng.choices(range(len(entries)), k=3)})
        for start, end in pairwise(cuts):
            numbers = part.lines and part.lines[start:end]
            piece = {"text": "".join(entries[start:end]), "position": part.position + start, "lines": numbers}
            parts.append(msgspec.structs.replace(part, **piece))
    start = 0
    while start < len(parts):
        end = start + rng.randint(1, 20)
        yield Record(cluster="alpha", parts=parts[max(start - rng.choice([0, 0, 1, 5]), 0) : end])
        start = end


@pytest.mark.parametrize("case", CASES)
def test_other_batches_repeats_and_restarts_change_no_result(case):
    records = records_of(*(path.read_text() for path in inputs_of(case)))
    wanted = final(records)
    assert wanted
    for seed in range(8):
        assert final(recut(records, random.Random(seed)), restart=seed == 0) == wanted
    assert final([*records, *records]) == wanted


def test_a_live_cluster_gives_the_same_across_restarts_and_repeats():
    live = Cluster(replicas=2)
    live.at(30, live.interrupt_api_server, 60)
    live.at(200, live.submit, "web", 20, lines.NO_MATCH)
    live.at(300, lambda: live.revoked.add("csinodes") or live.restart_all())
    live.at(400, live.revoked.clear)
    records = [live.run_until(START + second) for second in range(2, 600, 2)]
    wanted = final(records)
    assert len(wanted) >= 6
    assert final(records, restart=True) == wanted
    rng = random.Random(1)
    again = (records[max(index - rng.choice([0, 0, 0, 4]), 0) : index + 1] for index in range(len(records)))
    assert final(record for batch in again for record in batch) == wanted
