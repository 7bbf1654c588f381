"""Well-formed records with absurd values, through the worker's two stages and every sink. None may stop the others."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import closing, suppress
from typing import get_args

import pytest
from msgspec import structs

from connectors.errors import ServiceError
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import digest_of
from pipeline.model.records import Part
from pipeline.model.wire import FleetItem, decode_diagnosis, encode_diagnosis, encode_fleet
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings, load_settings
from tests.services.processes import CHECKOUT
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.sinks.support import StandIn, deliver_live, firing, resolved
from tests.stream.harness import RECORDED, records_of
from tests.stream.in_memory import NAMES, InMemoryStream
from tests.system.chaos.absurd import Absurdity, fact_names
from tests.system.chaos.plan import IS_LONG

SEEDS = range(60 if IS_LONG else 3)
FACTS = sorted(fact_names(json.loads((CHECKOUT / "docs/diagnosis.schema.json").read_text())))
CASES = sorted(path.name for path in RECORDED.iterdir() if path.is_dir() and "per-node" not in path.name)


def troubled(name):
    cluster = Cluster(name)
    cluster.at(10, lambda: cluster.after(100, cluster.make_room, cluster.submit(f"web-{name}", 2, lines.NO_MATCH)))
    cluster.at(20, cluster.submit, f"api-{name}", 1, lines.NO_CPU)
    cluster.at(130, cluster.kill, cluster.replicas[0])
    return cluster


def run_stream(runner, seed=None):
    """A neighbour and, with a seed, clusters of which some parts are spoilt and some are wholly absurd."""
    stream, chance = InMemoryStream(runner), random.Random(seed)
    neighbour, victims = troubled("neighbour"), [troubled(f"victim{index}") for index in range(4)]
    recorded = [part for record in records_of(chance.choice(CASES), "any") for part in record.parts]
    for now in range(int(START), int(START) + 240, 5):
        absurd = Absurdity(chance, now)
        stream.send(now, neighbour.run_until(now))
        for victim in victims if seed is not None else ():
            record = victim.run_until(now)
            parts = [absurd.spoil(part) if chance.random() < 0.15 else part for part in record.parts]
            added = [absurd.make(Part), absurd.spoil(chance.choice(recorded))]
            record.parts = chance.sample(added, chance.randint(0, 2)) + parts
            stream.send(now, absurd.spoil(record) if chance.random() < 0.05 else record)
            digests = [
                digest_of(firing(cluster=victim.name, facts={"problem": "same"})),
                absurd.make(chance.choice(get_args(FleetItem))),
            ]
            stream.send(now, *(encode_fleet(absurd.spoil(each)) for each in digests), topic=NAMES.fleet)
        stream.tick(now)
        stream.process()
        if chance.random() < 0.1:
            stream.restart()
    return stream


@pytest.fixture(scope="module")
def undisturbed():
    with asyncio.Runner() as runner:
        expected = run_stream(runner).latest(cluster="neighbour")
    assert {each.state for each in expected} == {"firing", "resolved"}
    return expected


def deliver(diagnoses, alertmanager=None):
    """To every sink. Returns what the stand-ins were sent."""

    async def source():
        for diagnosis in diagnoses:
            yield diagnosis
            await asyncio.sleep(0)

    with closing(StandIn()) as server:
        sinks = {"otlp_logs": server.url, "page_url": "http://page.test", "trace_url": "http://t.test/{trace_id}"}
        urls = {"alertmanager": [alertmanager or server.url], "webhook": [server.url + "/hook"], "otlp": server.url}
        asyncio.run(deliver_live(source(), load_settings(None, **urls, sinks=sinks)))
        return server.requests


def reached(requests, diagnosis):
    marks = diagnosis.trace_id.encode(), bytes.fromhex(diagnosis.trace_id)
    return {path for path, _, body in requests if any(mark in body for mark in marks)}


@pytest.mark.parametrize("seed", SEEDS)
def test_absurd_telemetry_changes_nothing_for_another_cluster(undisturbed, seed, caplog):
    with asyncio.Runner() as runner:
        stream = run_stream(runner, seed)
    found = stream.latest(cluster="neighbour")
    # Numbers begin higher once another cluster was set aside.
    assert [structs.replace(each, revision=0) for each in found] == [
        structs.replace(each, revision=0) for each in undisturbed
    ]
    assert "ignored its snapshot" not in caplog.text
    requests = deliver([*stream.latest(), sound := firing()])
    assert reached(requests, sound) == {"/api/v2/alerts", "/hook", "/v1/traces", "/v1/logs"}
    print(f"Set aside: {Counter(repr(each.exc_info[1])[:80] for each in caplog.records if each.exc_info)}")


def absurd_diagnoses(seed):
    chance = random.Random(seed)
    absurd = Absurdity(chance, time.time(), FACTS)
    for _ in range(40):
        kind = chance.choice(("failed_scheduling", "fleet_incident", "scheduler_stalled", "watchdog"))
        sound = firing(kind=kind, facts=absurd.make(Diagnosis).facts)
        for diagnosis in (absurd.spoil(sound), absurd.make(Diagnosis), absurd.spoil(resolved(sound))):
            yield decode_diagnosis(encode_diagnosis(diagnosis))


@pytest.mark.parametrize("seed", SEEDS)
def test_absurd_diagnoses_stop_no_sink(seed):
    requests = deliver([before := firing(), *absurd_diagnoses(seed), after := firing()])
    assert (
        reached(requests, before) == reached(requests, after) == {"/api/v2/alerts", "/hook", "/v1/traces", "/v1/logs"}
    )


@pytest.mark.kafka
def test_the_real_alertmanager_takes_a_sound_alert_from_among_absurd_ones(alertmanager):
    sound = firing()
    with suppress(ServiceError):
        deliver_once([*absurd_diagnoses(0), sound], Settings(alertmanager=[alertmanager.url]))
    assert alertmanager.alerts(cluster=sound.cluster)
