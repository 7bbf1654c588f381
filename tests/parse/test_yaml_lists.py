"""A large YAML dump is read a few items at a time, and gives what it would give whole."""

import json
import random

import pytest
import yaml

from pipeline.parse.saved.yaml_lists import with_lists_as_json
from tests.commands.running import run
from tests.placement import objects as make

AWKWARD = [
    "1e3",
    "007",
    "true",
    "null",
    "~",
    "a: b",
    "- x",
    "*x",
    "&y",
    "two\nlines\n",
    "\x1b[0m",
    "é€",
    "",
    " ",
    "#",
    "10.0.0.1",
]


def as_list(items, **metadata):
    return yaml.dump(
        {"apiVersion": "v1", "items": items, "kind": "List", "metadata": metadata}, Dumper=yaml.CSafeDumper
    )


def converted(text, size):
    refused = []
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    return "".join(with_lists_as_json(pieces, lambda line, _: refused.append(line))), refused


@pytest.mark.parametrize("seed", range(20))
def test_the_items_are_the_same_however_the_text_is_cut(seed):
    rng = random.Random(seed)
    items = [{"a": f"x{rng.choice(AWKWARD)}", "b": [rng.choice(AWKWARD[2:]), {"c": index}]} for index in range(300)]
    text = as_list(items).replace("\n", rng.choice(["\n", "\r\n"]))
    result, refused = converted(text, rng.choice([1, 7, 100, 5000]))
    assert (json.loads(result), refused) == ({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}, [])


def test_lines_between_lists_keep_their_numbers_and_a_damaged_item_loses_no_other():
    text = as_list([{"a": 1}, {"b": 2}, {"c": 3}]).replace("b: 2", "b: [2") + "a log line\n" + as_list([{"d": 4}])
    result, refused = converted(text, 9)
    before, _, after = result.partition("a log line\n")
    assert (before.count("\n"), refused) == (text.split("\n").index("a log line"), [4])
    assert [json.loads(each)["items"] for each in (before, after)] == [[{"a": 1}, {"c": 3}], [{"d": 4}]]


@pytest.mark.parametrize("text", [as_list([{"a": 1}], **{"continue": "abc"}), as_list([{"a": 1}]).partition("kind")[0]])
def test_a_list_that_is_cut_off_or_goes_on_says_so(text):
    assert json.loads(converted(text, 50)[0])["metadata"]["continue"]


@pytest.mark.parametrize(
    "between", ["", "==== START logs for container a of pod b/c ====\n==== END logs for container a of pod b/c ====\n"]
)
def test_a_large_dump_gives_the_diagnoses_of_its_json(tmp_path, between):
    waiting = make.refused(make.pod("web-0", requests={"cpu": "64"}), "0/1 nodes are available: 1 Insufficient cpu.")
    ballast = [
        {"kind": "ConfigMap", "metadata": {"name": f"c{index}"}, "data": {"a": "word " * 400}} for index in range(600)
    ]
    items = json.loads(json.dumps([make.node("n1"), *ballast, waiting]))
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    (tmp_path / "dump.yaml").write_text(
        as_list(items[:300]) + between + as_list(items[300:]) if between else as_list(items)
    )
    summaries = [
        run("diagnose", tmp_path / name, "--format=json").only()["summary"] for name in ("dump.json", "dump.yaml")
    ]
    assert summaries[0] == summaries[1]
