"""A kind is one folder and one line of the registry, and nothing else needs to know of it."""

import ast
import json
import re
from collections import Counter

import msgspec
import pytest
from jsonschema import Draft202012Validator, ValidationError

from connectors.sinks.alerts import alert_labels
from pipeline.engine import Engine
from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.kinds.registry import CATALOG, DETECTORS, catalog_of
from pipeline.model.catalog import Catalog
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.kinds import Advice, CauseSpec, DeclarationError, Facts, Finding, KindSpec, Link, Scope
from pipeline.model.observations import PodPlaced, PodRefused
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import EndOfInput, LogText, Record
from tests.kinds.json_schema import diagnosis_schema
from tests.schema import SCHEMA
from tests.services.processes import CHECKOUT
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.workload import busy_log

# All of a new kind.


class LicenceFacts(Facts, kw_only=True):
    product: str


EXHAUSTED = CauseSpec("exhausted", "No licence is left")
LICENCE = KindSpec(
    "licence",
    (EXHAUSTED,),
    LicenceFacts,
    fleet_key=lambda _, facts: facts.product,
    links=(Link("failed_scheduling", ("licence/exhausted",), same="workloads", after=600),),
)


class LicenceDetector(Detector[Episode]):
    kind = LICENCE
    reads = (PodRefused,)
    state: DetectorState[Episode]

    def observe(self, observation, excerpt):
        if "no licence" in observation.verdict.detail:
            new = Episode(group="solver", started=excerpt.time, updated=excerpt.time)
            episode = self.store.latest("solver") or self.store.add(new)
            episode.evidence.add(excerpt)
            self.store.add_workload(episode, self.cluster.pods.workload(observation.pod))

    def judge(self, episode):
        scope = Scope(workloads=tuple(episode.workloads.values()))
        return Finding(EXHAUSTED.name, "info", Subject("Licence", None, "solver"), scope=scope, can_explain=True)

    def advise(self, episode, finding):
        return Advice("No licence is left.", [Fix("Buy more.")], LicenceFacts(product="solver"))


WITH_LICENCE = (*DETECTORS, LicenceDetector)


def test_a_new_kind_explains_workloads_has_the_alert_and_is_in_the_schema():
    cluster, engine, latest = Cluster(), Engine(FleetPolicy(), detectors=WITH_LICENCE), {}
    for name in ("solve", "mesh"):
        cluster.at(10, cluster.submit, name, 2, "0/3 nodes are available: 3 no licence for solver.")
    cluster.at(10, cluster.submit, "web", 1, lines.NO_MATCH)
    for second in range(2, 60, 2):
        latest |= {found.subject.name: found for found in engine.apply(cluster.run_until(START + second))}

    cause = latest["solver"]
    assert {name for name, found in latest.items() if found.alerting} == {"solver", "web"}
    assert {name for name, found in latest.items() if found.caused_by == cause.id} == {"solve", "mesh"}
    assert latest["solve"].trace_id == cause.trace_id
    assert alert_labels(cause) == {
        "alertname": "SchedwatchLicence",
        "cluster": "alpha",
        "kind": "licence",
        "cause": "exhausted",
        "severity": "warning",
        "problem": "licence/exhausted solver",
    }

    schema, printed = Draft202012Validator(diagnosis_schema(catalog_of(WITH_LICENCE))), msgspec.to_builtins(cause)
    schema.validate(printed)
    with pytest.raises(ValidationError, match="'product' is a required property"):
        schema.validate(printed | {"facts": {}})


def test_the_published_schema_is_the_generated_one():
    assert json.loads(json.dumps(diagnosis_schema())) == SCHEMA, "run `make schema`"


@pytest.mark.parametrize(
    ("link", "complaint"),
    [
        (Link("failed_sheduling", ("licence",)), "failed_sheduling, which is not declared"),
        (Link("licence", ("leader_election/no_laeder",)), "no_laeder, which is not declared"),
        (Link("licence/exhausted", ("licence",)), "links form a loop"),
    ],
)
def test_a_wrong_link_fails_when_the_catalog_is_made(link, complaint):
    with pytest.raises(DeclarationError, match=complaint):
        Catalog([*CATALOG.kinds.values(), KindSpec("licence", (EXHAUSTED,), Facts, links=(link,))])


def test_a_kind_is_declared_once_and_emits_only_its_own_causes():
    with pytest.raises(DeclarationError, match="twice"):
        Catalog([KindSpec("licence", (), Facts), KindSpec("licence", (), Facts)])
    with pytest.raises(DeclarationError, match="has no cause expired"):
        LICENCE.cause("expired")


def test_a_kind_from_a_later_release_still_gets_a_headline():
    assert CATALOG.headline("leader_election", "no_leader") == "No scheduler is leading"
    assert CATALOG.headline("time_travel", "too_far") == "Time travel: too far"


class Counting(Detector[Episode]):
    kind = KindSpec("counting", (), Facts)
    reads = (PodRefused, PodPlaced)
    state: DetectorState[Episode]

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = Counter()

    def observe(self, observation, excerpt):
        self.seen[type(observation)] += 1


def test_a_second_detector_gets_every_refusal_and_placement_of_a_log():
    text, engine = "".join(busy_log(2000, 0.3)), Engine(FleetPolicy(), detectors=(*DETECTORS, Counting))
    log = LogText(source="a", text=text, origin="a", position=0, near=START)
    engine.apply(Record(cluster="alpha", parts=[log, EndOfInput()]))
    seen = engine.cluster("alpha").detectors.get(Counting).seen
    assert seen == {PodRefused: text.count("Unable to schedule"), PodPlaced: text.count("Successfully bound")}


def test_every_folder_is_a_kind_in_the_registry_with_its_runbook():
    folders = {path.parent.name for path in (CHECKOUT / "pipeline/kinds").glob("*/__init__.py")}
    assert folders == set(CATALOG.kinds) == {path.parent.name for path in CHECKOUT.glob("pipeline/kinds/*/runbook.md")}


def sources(*folders):
    return [path for folder in folders for path in (CHECKOUT / folder).rglob("*.py")]


def test_episodes_paging_sinks_and_views_name_no_kind():
    # The word is also a field of an explanation.
    names = set(CATALOG.kinds) - {"preemption"}
    for path in sources(
        "pipeline/episodes", "pipeline/paging", "connectors/sinks", "schedwatch/views", "schedwatch/web"
    ):
        texts = [node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]
        assert names.isdisjoint(part for text in texts for part in str(text).split("/")), path.name


def test_only_the_clock_knows_saved_from_live_and_only_times_know_what_has_no_date():
    for path in sources(*(f"pipeline/{each}" for each in ("kinds", "episodes", "paging", "engine", "state"))):
        found = re.findall(r"\b(?:cluster|state|clock)\.(?:live|ended)\b|\bis_dated\(", path.read_text())
        assert not found or path.name == "clock.py", path


def test_every_kubectl_command_of_a_kind_comes_from_the_one_helper():
    for path in sources("pipeline/kinds", "pipeline/model/refusals"):
        assert not re.search(r"""["']kubectl\b""", path.read_text()), path
