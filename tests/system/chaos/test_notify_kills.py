"""`notify` is killed while it delivers incidents, and no id, link, page or resolution is lost or doubled.

The engine makes the incidents of simulated clusters. They are published a stretch at a time, and in each stretch the
`notify` that delivers is killed at a seeded request, before or after the sink has taken it. One cluster's
share of the stretch is published only after the kill.
"""

import asyncio
import json
import random
import re
import threading
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest

from connectors.kafka.sending import Outgoing
from connectors.kafka.topics import ensure_topic
from connectors.sinks.alerts import alert_labels
from pipeline.model.wire import encode_diagnosis
from tests.services.alertmanager import Alertmanager
from tests.services.processes import wait_until
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.sinks.support import StandIn
from tests.stream.harness import Stream
from tests.system.chaos.gate import Gate
from tests.system.chaos.plan import IS_LONG, SEEDS

pytestmark = pytest.mark.kafka

STRETCHES = 8 if IS_LONG else 3
STRETCH_SECONDS = 240
PAGE = "https://schedwatch.example"


class Incidents(Fleet):
    """Each stretch but the last begins a dead scheduler and several stuck workloads. Each ends in the next stretch."""

    def __init__(self, chance):
        super().__init__(*(Cluster(f"c{index}") for index in range(4)))
        self.revisions = []
        for stretch in range(STRETCHES - 1):
            # A scheduler that died again and again would stay an incident to the end.
            self.clusters.append(dead := Cluster(f"dead{stretch}"))
            began = stretch * STRETCH_SECONDS + chance.uniform(20, 60)
            dead.at(began, dead.kill, dead.replicas[0])
            dead.at(began + 5, dead.submit, f"waiting{stretch}", 2)
            dead.at(began + STRETCH_SECONDS, dead.start, dead.replicas[0])
            for cluster in self.clusters[stretch % 2 : 4 : 2]:
                for index in range(3):
                    began = stretch * STRETCH_SECONDS + chance.uniform(20, 60)
                    cluster.at(began, self._get_stuck, cluster, f"{cluster.name}app{stretch}x{index}", chance)

    def _get_stuck(self, cluster, name, chance):
        pods = cluster.submit(name, chance.randint(1, 4), chance.choice([lines.NO_MATCH, lines.NO_VOLUME]))
        cluster.after(STRETCH_SECONDS, cluster.make_room, pods)

    def take(self, revisions):
        super().take(revisions)
        self.revisions += [each for each in revisions if not each.is_watchdog]

    def next_stretch(self):
        known = len(self.revisions)
        return self.run(STRETCH_SECONDS).revisions[known:]

    def last_revisions(self):
        return {each.id: each for each in self.revisions}

    def alerting(self):
        return {frozenset(alert_labels(each).items()) for each in self.last_revisions().values() if each.alerting}


class Trap:
    """Kills the `notify` that delivers, when one sink gets a chosen request."""

    def __init__(self, gates, notifiers):
        self._gates, self._notifiers = gates, notifiers
        self.has_sprung = threading.Event()

    def set(self, chance):
        sink = chance.choice(sorted(self._gates))
        self._name = {"webhook": "webhook", "alertmanager": "Alertmanager", "otlp": "OTLP"}[sink]
        self._left = chance.randint(1, 4) if sink == "webhook" else 1
        self._is_taken = chance.random() < 0.5
        self.has_sprung.clear()
        for name, gate in self._gates.items():
            gate.admits = self._admits if name == sink else lambda: True
        return f"{sink}, request {self._left}, {'taken' if self._is_taken else 'lost'}"

    def _admits(self):
        self._left -= 1
        if self._left:
            return True
        for child in self._notifiers:
            if (
                re.findall(rf'msg="(delivering|standing by|no longer) [^"]*{self._name} ', child.log)[-1]
                == "delivering"
            ):
                child.kill()
        self.has_sprung.set()
        return self._is_taken


def paging_for_each_alert(folder, pager):
    route = {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receivers = [{"name": "pager", "webhook_configs": [{"url": pager.url}]}]
    return Alertmanager(folder, {"route": route, "receivers": receivers})


def pages_by_alert(pager):
    pages = defaultdict(list)
    for alert in (alert for body in list(pager.accepted) for alert in json.loads(body)["alerts"]):
        pages[frozenset(alert["labels"].items())].append(alert)
    return pages


def taken_once(webhook):
    """The posts, as a receiver that honours Idempotency-Key takes them."""
    by_key = {}
    for _, headers, body in list(webhook.requests):
        assert by_key.setdefault(headers["Idempotency-Key"], json.loads(body)) == json.loads(body)
    return list(by_key.values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("count", [1, 2], ids=["alone", "one of a pair"])
def test_nothing_is_lost_or_doubled_by_kills(kafka, children, tmp_path, count, seed):
    def start():
        sinks = (f"--{sink}={gate.url}" for sink, gate in gates.items())
        env = stream.env | {"SCHEDWATCH_SINKS_PAGE_URL": PAGE, "SCHEDWATCH_SINKS_SETTLE_SECONDS": "0.5"}
        return children.schedwatch("notify", *sinks, env=env)

    def publish(revisions):
        records = [Outgoing(encode_diagnosis(each), each.cluster or "") for each in revisions]
        stream.write(stream.topics.diagnoses, records)

    def what_is_behind():
        last, posted = incidents.last_revisions(), {each["id"]: each["revision"] for each in taken_once(webhook)}
        paged = {labels for labels, pages in pages_by_alert(pager).items() if pages[-1]["status"] == "firing"}
        spans = {span.span_id.hex() for span in traces.spans()}
        behind = {
            "posts": {key for key, each in last.items() if posted.get(key) != each.revision},
            "pages": paged ^ incidents.alerting(),
            "spans": {key for key, each in last.items() if each.state == "resolved" and key not in spans},
        }
        return {name: left for name, left in behind.items() if left}

    chance, stream = random.Random(seed * 10 + count), Stream(kafka.address, children, partitions=3)
    incidents = Incidents(chance)
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "diagnoses"))
    with ExitStack() as stack:
        pager, webhook, traces = (stack.enter_context(closing(StandIn())) for _ in range(3))
        alertmanager = stack.enter_context(paging_for_each_alert(tmp_path / "alertmanager", pager))
        gates = {"alertmanager": Gate(alertmanager.url), "webhook": Gate(webhook.url), "otlp": Gate(traces.url)}
        notifiers = [start() for _ in range(count)]
        trap = Trap(gates, notifiers)
        for stretch in range(STRETCHES):
            for child in notifiers:
                child.wait_until(lambda child=child: child.log.count("logger=schedwatch.notifying") >= len(gates))
            # Each kill costs a session timeout, so the short form has one, where incidents both end and begin.
            if has_kill := IS_LONG or stretch == 1:
                print("killed at", trap.set(chance))
            revisions = incidents.next_stretch()
            ending = {each.cluster for each in revisions if each.state == "resolved"}
            late = chance.choice(sorted(ending or {each.cluster for each in revisions}, key=str))
            publish(each for each in revisions if each.cluster != late)
            assert not has_kill or trap.has_sprung.wait(90)
            publish(each for each in revisions if each.cluster == late)
            assert sum(child.running for child in notifiers) == count - has_kill
            # One of a pair is replaced only when the other has done its work.
            if count == 2:
                wait_until(lambda: not what_is_behind(), what_is_behind)
            notifiers[:] = [child if child.running else start() for child in notifiers]
            wait_until(lambda: not what_is_behind(), what_is_behind)
        assert not alertmanager.alerts()

    last, pages, posts = incidents.last_revisions(), pages_by_alert(pager), taken_once(webhook)
    assert {"leader_election", "failed_scheduling"} <= {dict(labels)["kind"] for labels in pages}
    assert any(each.caused_by for each in last.values())
    for labels, own in pages.items():
        expected = [alert for alert in incidents.alerts if frozenset(alert.labels.items()) == labels]
        assert [page["status"] for page in own] == ["firing", "resolved"] * (len(own) // 2)
        assert len(own) <= 2 * len(expected)
        for page in own:
            assert (id_ := page["annotations"]["id"]) in {alert.diagnosis.id for alert in expected}
            assert page["generatorURL"] == f"{PAGE}/?incident={id_}"
    published = {(each.id, each.revision): each for each in incidents.revisions}
    for post in posts:
        source = published[post["id"], post["revision"]]
        links = (source.caused_by, source.trace_id, f"{PAGE}/?incident={source.id}")
        assert (post["caused_by"], post["trace_id"], post["incident_url"]) == links
    for id_ in last:
        assert all(a < b for a, b in pairwise(post["revision"] for post in posts if post["id"] == id_))
    assert Counter(post["id"] for post in posts if post["state"] == "resolved") == dict.fromkeys(last, 1)
    full = {(span.span_id.hex(), span.trace_id.hex(), span.parent_span_id.hex()) for span in traces.spans()}
    assert {each for each in full if each[0] in last} == {(d.id, d.trace_id, d.caused_by or "") for d in last.values()}
    assert not [child.log_path for child in children.started if "Traceback" in child.log]
    print(f"{len(last)} ids, {len(pages)} alerts, {len(webhook.requests) - len(posts)} posts repeated with their key")
