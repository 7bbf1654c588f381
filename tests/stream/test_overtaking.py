"""A quiet cluster's records go before the burst of a neighbour, and every revision stays that of a replay."""

import asyncio
import random

import pytest
from msgspec import structs

from pipeline.engine.cluster import ClusterEngine
from pipeline.model.wire import Tick
from pipeline.stream.partition import Partition
from pipeline.stream.ports import Source
from tests.engine.test_shortcuts import POLICY, happen
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.in_memory import NAMES, InMemoryStream


def revisions(messages, *, slow="busy", crashes=lambda: False):
    """In the order of their first publication. A snapshot is written whenever one may be."""

    async def process():
        context, held = stream.contexts[NAMES.telemetry], stream.topics.held[NAMES.telemetry]
        partition = None
        for record in held:
            if partition is None or crashes():
                partition = await Partition.restore(Source(NAMES.telemetry, 0), context)
            await partition.accept(record, lambda: True)
            if getattr(messages[record.offset], "cluster", "") == slow:
                await partition.let_others_overtake(record, held[record.offset + 1 :])
            await partition.save_news()
        await context.publisher.flush()

    with asyncio.Runner() as runner:
        stream = InMemoryStream(runner, POLICY)
        stream.send(START + 10_000, *messages)
        runner.run(process())
    first = {}
    for each in stream.diagnoses():
        assert first.setdefault((each.id, each.revision), each) == each
    return list(first.values())


def refusal(cluster, name, second):
    cluster.submit(name, 1, lines.NO_MATCH)
    return cluster.run_until(START + second)


def workloads(found):
    return [each.subject.name for each in found if each.kind == "failed_scheduling" and each.revision == 1]


@pytest.fixture
def clusters():
    """Two that the engine will know from the records that come with them."""
    busy, quiet = Cluster("busy"), Cluster("quiet")
    return busy, quiet, [*(each.run_until(START + 5) for each in (busy, quiet)), Tick(START + 5)]


def test_a_quiet_cluster_goes_first_as_far_as_the_next_tick(clusters):
    busy, quiet, known = clusters
    messages = [*known, refusal(busy, "ax", 7), refusal(busy, "bx", 9), refusal(quiet, "cx", 9)]
    messages += [refusal(busy, "dx", 11), Tick(START + 11), refusal(quiet, "ex", 11)]
    assert workloads(revisions(messages, slow=None)) == ["ax", "bx", "cx", "dx", "ex"]
    assert workloads(revisions(messages)) == ["ax", "cx", "bx", "dx", "ex"]


def test_a_new_cluster_and_a_large_record_wait_their_turn_with_all_that_follows_them(clusters):
    busy, quiet, known = clusters
    large = structs.replace(refusal(quiet, "cx", 9), labels={"padding": "x" * 70_000})
    messages = [*known, refusal(busy, "ax", 7), refusal(busy, "bx", 9), large, refusal(quiet, "dx", 11)]
    assert workloads(revisions([*messages, refusal(Cluster("new"), "ex", 11)])) == ["ax", "bx", "cx", "dx", "ex"]


def test_a_record_that_fails_before_its_turn_is_skipped_in_its_turn(clusters, monkeypatch):
    def apply(engine, record, *arguments):
        assert "fatal" not in record.labels
        return real(engine, record, *arguments)

    real, (busy, quiet, known) = ClusterEngine.apply, clusters
    monkeypatch.setattr(ClusterEngine, "apply", apply)
    messages = [*known, refusal(busy, "ax", 7), refusal(busy, "bx", 9), refusal(quiet, "cx", 9)]
    messages += [structs.replace(quiet.run_until(START + 10), labels={"fatal": "yes"}), refusal(quiet, "dx", 12)]
    found = revisions(messages)
    assert found == revisions(messages, slow=None)
    assert "data_lost" in {each.cause for each in found}


@pytest.mark.parametrize("seed", range(2))
def test_overtaking_and_crashes_change_no_revision(seed):
    rng, messages = random.Random(seed), []
    clusters = [Cluster(name, replicas=2) for name in ("east", "west", "north")]
    for cluster in clusters * 12:
        cluster.at(rng.uniform(10, 200), happen, cluster, rng)
    for second in range(2, 260, 2):
        # One collector falls silent for a while, which only the ticks show.
        heard = clusters[:2] if 100 < second < 180 else clusters
        messages += [cluster.run_until(START + second) for cluster in rng.sample(heard, len(heard))]
        messages += [Tick(START + second)] if second % 10 == 0 else []
    plain = revisions(messages, slow=None)
    quick = revisions(messages, slow="east", crashes=lambda: rng.random() < 0.05)
    assert quick != plain
    assert sorted(quick, key=lambda each: each.id) == sorted(plain, key=lambda each: each.id)
    assert "collector_silent" in {each.cause for each in plain}
