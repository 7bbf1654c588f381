"""A large list is read item by item, and most pods as copies of a replica. The result must be that of plain reading."""

import copy
import random
from pathlib import Path

import msgspec
import orjson
import pytest
from msgspec import inspect

from pipeline.parse.objects import read_object
from pipeline.parse.packed import PackedPod, unpacked
from pipeline.parse.running_pods import RunningPod, decode_running_pod
from pipeline.parse.saved import chunks
from pipeline.parse.saved.document import read_text
from pipeline.parse.saved.large_lists import read_large_list
from pipeline.parse.saved.reading import ReadOptions, Tally
from pipeline.placement.inventory import Inventory
from tests.placement.test_listed_pods import add_as_listed

OPTIONS = ReadOptions(pass_labels=["app", "team"])
DUMPS = [
    path
    for path in sorted(Path(__file__).parents[1].rglob("*.json"))
    if chunks._LIST_START.match(text := path.read_text()) and '"items"' in text and text.count('\n"') == 0
]


def known_from(reading):
    inventory = Inventory(is_whole=False)
    for _, saved in reading.whole_objects:
        inventory.add_packed(saved) if isinstance(saved, PackedPod) else inventory.add(unpacked(saved))
    return reading.runs, reading.objects, tables_of(inventory)


def tables_of(inventory):
    return inventory._tables, inventory._waiting, inventory._resized, inventory._unreadable


def packed_pods_if_read_alike(text):
    plain_tally, tally = Tally(), Tally()
    plain = read_text(text, "dump", 1, plain_tally, OPTIONS)
    reading = read_large_list(text.encode(), "dump", tally, OPTIONS)
    assert (known_from(reading), tally) == (known_from(plain), plain_tally)
    # A live list has a reader of its own, which keeps no text.
    add_as_listed(live := Inventory(is_whole=False), [saved for _, saved in plain.whole_objects])
    assert tables_of(live) == known_from(plain)[-1]
    return sum(isinstance(saved, PackedPod) for _, saved in reading.whole_objects)


def as_list(items, kind="List"):
    return orjson.dumps({"apiVersion": "v1", "items": items, "kind": kind, "metadata": {}}).decode()


@pytest.fixture(scope="module")
def running_pods():
    items = [item for path in DUMPS for item in orjson.loads(path.read_bytes())["items"]]
    pods = [item for item in items if decode_running_pod(msgspec.Raw(orjson.dumps(item)), "")]
    return [*pods, EVERYTHING]


def test_every_recorded_list_reads_alike():
    assert len(DUMPS) > 100
    assert sum(packed_pods_if_read_alike(path.read_text()) for path in DUMPS) > 100


RESOURCES = {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}}
HELD = {"allocatedResources": {"cpu": "2"}, "resources": {"requests": {"cpu": "3"}}}
EVERYTHING = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": "web-0",
        "namespace": "shop",
        "uid": "1",
        "creationTimestamp": "2026-03-01T10:00:00Z",
        "labels": {"app": "web"},
        "ownerReferences": [{"kind": "StatefulSet", "name": "web", "controller": True}],
    },
    "spec": {
        "nodeName": "a",
        "containers": [{"name": "main", "resources": RESOURCES, "ports": [{"containerPort": 80}]}],
        "initContainers": [{"name": "proxy", "restartPolicy": "Always", "resources": RESOURCES}],
        "overhead": {"cpu": "1"},
        "hostNetwork": True,
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "t", "emptyDir": {}}],
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
                ]
            }
        },
        "schedulerName": "other",
        "priority": 7,
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"pool": "a"},
    },
    "status": {
        "phase": "Running",
        "startTime": "2026-03-01T10:00:02Z",
        "nominatedNodeName": "a",
        "conditions": [
            {"type": "Ready", "status": "True"},
            {"type": "PodResizePending", "status": "True", "reason": "Infeasible"},
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-03-01T10:00:01Z"},
        ],
        "containerStatuses": [{"name": "main", **HELD}],
        "initContainerStatuses": [{"name": "proxy", **HELD}],
        **HELD,
    },
}


def places_in(value):
    for key, inner in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


@pytest.mark.parametrize(
    "change", [None, "", "5", 3, False, [], {}, "2026-03-02T10:00:00Z", "Succeeded", "\x1b[0mx", ...]
)
def test_a_pod_that_differs_from_its_replica_in_any_one_field_is_not_taken_for_it(change):
    items = [EVERYTHING]
    for number in range(len(list(places_in(EVERYTHING)))):
        pod = copy.deepcopy(EVERYTHING)
        pod["metadata"]["name"] = f"web-{number + 1}"
        parent, key = list(places_in(pod))[number]
        parent.pop(key) if change is ... else parent.__setitem__(key, change)
        items.append(pod)
    assert packed_pods_if_read_alike(as_list(items)) > 20
    assert packed_pods_if_read_alike(as_list(items[::-1])) > 20


def test_the_api_servers_own_list_has_no_kind_in_its_items(running_pods):
    items = [{key: value for key, value in pod.items() if key != "kind"} for pod in running_pods]
    assert packed_pods_if_read_alike(as_list(items, "PodList")) > 100
    assert packed_pods_if_read_alike(as_list(items)) == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_few_pods_prove_the_same_about_those_that_are_not_listed(running_pods, seed):
    rng = random.Random(seed)
    start = rng.randrange(len(running_pods))
    packed_pods_if_read_alike(as_list(running_pods[start : start + rng.randrange(1, 5)]))


class Watched(dict):
    """Notes each key that is asked for and not declared, whether or not the pod has it."""

    def note(self, key):
        if key not in self.declared:
            self.undeclared.add(f"{self.path}.{key}")

    def get(self, key, default=None):
        self.note(key)
        return super().get(key, default)

    def __getitem__(self, key):
        self.note(key)
        return super().__getitem__(key)

    def __contains__(self, key):
        self.note(key)
        return super().__contains__(key)


def watched(value, shape, path, undeclared):
    if isinstance(shape, inspect.UnionType):
        shape = shape.types[0]
    if isinstance(shape, inspect.ListType):
        return [watched(each, shape.item_type, path, undeclared) for each in value]
    if not isinstance(shape, inspect.StructType):
        return value
    fields = {field.encode_name: field.type for field in shape.fields}
    found = Watched({key: watched(each, fields.get(key), f"{path}.{key}", undeclared) for key, each in value.items()})
    # A pod with a field that such a part does not declare is read in full.
    found.declared, found.path, found.undeclared = fields, path, set() if shape.forbid_unknown_fields else undeclared
    return found


def test_every_field_that_a_reader_asks_of_a_running_pod_is_declared(running_pods):
    undeclared, shape = set(), inspect.type_info(RunningPod)
    for pod in running_pods:
        item = watched(pod, shape, "", undeclared)
        list(read_object(item, "dump", pass_labels=["app"]))
        Inventory(is_whole=False).add(item)
    # Asked of every pod, but used only if it has failed.
    assert undeclared == {".status.reason", ".status.message"}


@pytest.mark.slow
@pytest.mark.parametrize("end", [None, -2000])
def test_a_large_file_takes_this_way_unless_it_is_cut_off(running_pods, end):
    text = orjson.dumps(orjson.loads(as_list(running_pods[-1:] * 600)), option=orjson.OPT_INDENT_2).decode()[:end]
    pieces, tally, plain_tally = (text[at : at + 99_999] for at in range(0, len(text), 99_999)), Tally(), Tally()
    [reading] = chunks.read_chunks(pieces, "dump", tally, OPTIONS)
    assert known_from(reading) == known_from(read_text(text, "dump", 1, plain_tally, OPTIONS))
    assert isinstance(reading.whole_objects[0][1], PackedPod) == (end is None)
    assert (tally.lines, tally.notices) == (text.count("\n") + 1, plain_tally.notices)
