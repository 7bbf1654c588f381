"""Real control planes, each with a known fault injected. Its expect.json says what follows from that fault."""

import json

import pytest
import yaml

from tests.commands.running import RECORDED, inputs_of, run

CASES = sorted(path.parent.name for path in RECORDED.glob("*/expect.json"))
EXACTLY = yaml.safe_load((RECORDED / "diagnoses.yaml").read_text())


def outline(diagnoses):
    kinds = {found["id"]: found["kind"] for found in diagnoses}
    return sorted(
        "{kind}/{cause} {state} {peak_severity}".format(**found)
        + (", alerts" if found["alerting"] else "")
        + (f", caused by {kinds[found['caused_by']]}" if found["caused_by"] else "")
        for found in diagnoses
    )


def holds(key, wanted, found, kinds):
    match key:
        case "alerts":
            return wanted == (found["peak_severity"] != "info")
        case "fix":
            return wanted in json.dumps(found["fixes"])
        case "mentions":
            return all(text in json.dumps(found | {"evidence": []}) for text in wanted)
        case "facts":
            return all(is_among(found["facts"].get(name), value) for name, value in wanted.items())
        case "nodes_total" | "reasons":
            return found["facts"].get(key) == wanted
        case "caused_by":
            return is_among(kinds.get(found["caused_by"]), wanted)
        case _:
            return is_among(found[key], wanted)


def is_among(value, wanted):
    if isinstance(wanted, float):
        return value == pytest.approx(wanted, abs=0.1)
    return value in wanted if isinstance(wanted, list) else value == wanted


@pytest.mark.parametrize("case", CASES)
def test_the_injected_fault_is_what_is_diagnosed(case):
    expect = json.loads((RECORDED / case / "expect.json").read_text())
    diagnoses = run("diagnose", *inputs_of(case), "--format=json", "--year=2026").diagnoses
    kinds = {found["id"]: found["kind"] for found in diagnoses}

    def is_found(entry):
        return any(all(holds(*pair, found, kinds) for pair in entry.items()) for found in diagnoses)

    assert [entry for entry in expect["must"] if not is_found(entry)] == []
    assert [entry for entry in expect.get("must_not", []) if is_found(entry)] == []
    assert not expect.get("quiet") or {found["peak_severity"] for found in diagnoses} <= {"info"}
    assert len(diagnoses) == len(kinds)
    assert outline(diagnoses) == EXACTLY[case]
    assert expect.get("alerting") in (None, sum(found["alerting"] for found in diagnoses))
