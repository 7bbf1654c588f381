"""Prometheus and the OpenTelemetry Collector get the true waits of over 1,000 pods, whichever process is killed."""

import json
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime

import pytest
import yaml

from tests.services.processes import LOOPBACK, free_port, wait_until
from tests.services.prometheus import Prometheus
from tests.services.queries import get_json
from tests.services.real_cluster import POOL
from tests.services.shippers import install_collector
from tests.sources.support import as_collector
from tests.system.deploy.support import OBJECTIVE, dashboard_queries
from tests.system.on_call.site import BILLING, MEDIA, NAMESPACE, TEAMS, is_placed, running_site

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes]

PLACED = "schedwatch_pod_wait_seconds"
CLUSTERS = ("watched", "streamed")


class Metered:
    """One cluster is followed under two names: by `watch`, and through Kafka."""

    def __init__(self, site, stream, children, folder, stack):
        self.ports, receiver = (
            {name: free_port() for name in ("watch", "process", "serve")},
            f"{LOOPBACK}:{free_port()}",
        )
        self.prometheus = stack.enter_context(Prometheus(folder / "prometheus", self.ports.values(), OBJECTIVE))
        self._received = folder / "received.jsonl"
        config = {
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": receiver}}}},
            "exporters": {"file": {"path": str(self._received)}},
            "service": {
                "pipelines": {"metrics": {"receivers": ["otlp"], "exporters": ["file"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (folder / "otelcol.yaml").write_text(yaml.safe_dump(config))
        children.start(install_collector(), "--config", folder / "otelcol.yaml", name="otelcol")

        env = {"SCHEDWATCH_PASS_LABELS": "team", "SCHEDWATCH_SINKS_OTLP_METRICS": f"http://{receiver}"}
        env |= {"SCHEDWATCH_SINKS_OTLP_METRICS_SECONDS": "2"}
        source = ("--kubeconfig", as_collector(site.cluster), "--state-dir", folder / "state", "--cluster")
        flags = {"watch": (*source, "watched"), "collect": (*source, "streamed")}

        def start(name):
            listen = ("--listen", self.ports[name]) if name in self.ports else ()
            own = {} if name == "watch" else stream.env | {"SCHEDWATCH_WORKER_SNAPSHOT_SECONDS": "10"}
            return children.schedwatch(name, *flags.get(name, ()), *listen, env=env | own)

        self._start, self._running = start, {"process": start("process")}
        self._running["process"].wait_for_log("owns partitions")
        self._running |= {name: start(name) for name in ("collect", "watch", "serve")}
        for name in ("collect", "watch"):
            self._running[name].wait_for_log("following")
        wait_until(lambda: all(self.api(name)["clusters"] for name in ("watch", "serve")), "the first figures")

    def restart(self, *names):
        for name in names:
            self._running[name].kill()
            self._running[name] = self._start(name)

    def api(self, name, query=""):
        try:
            return get_json(f"http://{LOOPBACK}:{self.ports[name]}/api/v1/waits?{query}")
        except OSError:
            return {"clusters": 0}

    def wait_for(self, query, number):
        def scraped():
            return self.prometheus.values(f"sum by (cluster) ({query})", "cluster")

        wait_until(lambda: scraped() == dict.fromkeys(CLUSTERS, number), lambda: f"{number} of {query}: {scraped()}")

    def received(self, cluster):
        """The points of the last histogram of placed pods."""
        exports = (json.loads(line) for line in self._received.read_text().splitlines(True) if line.endswith("\n"))
        resources = [each for export in exports for each in export["resourceMetrics"]]
        *_, last = (each for each in resources if attributes(each["resource"])["k8s.cluster.name"] == cluster)
        metrics = {each["name"]: each for each in last["scopeMetrics"][0]["metrics"]}
        assert "k8s.namespace.name" in attributes(metrics["schedwatch_pod_waiting_seconds"]["sum"]["dataPoints"][0])
        return metrics[PLACED]["histogram"]["dataPoints"]


def attributes(item):
    return {each["key"]: each["value"].get("stringValue") for each in item["attributes"]}


def wait_of(pod):
    placed = next(each for each in pod["status"]["conditions"] if each["type"] == "PodScheduled")["lastTransitionTime"]
    return (
        datetime.fromisoformat(placed) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    ).total_seconds()


def test_counts_equal_the_truth_and_sums_are_within_two_percent(stream, children, tmp_path):
    with ExitStack() as stack:
        site = stack.enter_context(running_site(tmp_path / "site"))
        cluster, (pool, _) = site.cluster, site.add_pool("general", nodes=3)
        for team in TEAMS:
            cluster.patch("v1", "Namespace", team, {"metadata": {"labels": {"team": team}}})
        run = Metered(site, stream, children, tmp_path, stack)

        def create(stem, number, team, pool=pool):
            for index in range(number):
                cluster.create_pod(f"{stem}-{index}", team, nodeSelector={POOL: pool})

        site.deploy("late", "absent", 300, "1m", team=BILLING, wait=False)
        doomed = site.deploy("doomed", "never", 20, "1m", team=MEDIA, wait=False)
        create("before", 300, NAMESPACE)
        run.restart("collect", "watch")
        create("meanwhile", 300, NAMESPACE)
        run.wait_for('schedwatch_waiting_pods{cause="node_selector"}', 320)
        run.restart("process")
        site.remove(doomed)
        run.wait_for("schedwatch_deleted_pod_wait_seconds_count", 20)
        site.add_node("absent")
        run.wait_for(f"{PLACED}_count", 900)

        site.scheduler.kill()
        site.deploy("stalled", pool, 150, "1m", team=MEDIA, wait=False)
        run.wait_for('schedwatch_waiting_pods{cause="no_leader"}', 150)
        run.restart("collect", "watch", "process", "serve")
        site.start_scheduler()
        run.wait_for(f"{PLACED}_count", 1050)
        # A pod that was counted twice would show by now.
        time.sleep(12)

        pods = {team: found for team in TEAMS if (found := cluster.pods(None, team))}
        assert all(is_placed(pod) for each in pods.values() for pod in each)
        counts, seconds = {team: len(pods[team]) for team in pods}, sum(wait_of(p) for t in pods for p in pods[t])
        for name, page in zip(CLUSTERS, ("watch", "serve"), strict=True):

            def by(label, metric, name=name):
                return run.prometheus.values(f'sum by ({label}) ({metric}{{cluster="{name}"}}) > 0', label)

            print(name, seconds, by("cause", f"{PLACED}_sum"), by("cause", "schedwatch_pod_waiting_seconds_total"))
            assert by("team", f"{PLACED}_count") == by("team", "schedwatch:pods:total") == counts
            assert by("cause", f"{PLACED}_count") == {"none": 600, "node_selector": 300, "no_leader": 150}
            scraped = sum(by("team", f"{PLACED}_sum").values())
            assert scraped == pytest.approx(seconds, rel=0.02)
            deleted = sum(by("team", "schedwatch_deleted_pod_wait_seconds_sum").values())
            charged = sum(by("team", "schedwatch_pod_waiting_seconds_total").values())
            assert charged == pytest.approx(seconds + deleted, rel=0.02)
            assert not run.prometheus.ask(f'resets({PLACED}_count{{cluster="{name}"}}[1h]) > 0')["result"]

            points = run.received(name)
            assert (
                sum((Counter({attributes(each)["team"]: int(each["count"])}) for each in points), Counter()) == counts
            )
            assert sum(each["sum"] for each in points) == scraped
            linked = run.prometheus.ask(f'{PLACED}_bucket{{cluster="{name}"}}', "query_exemplars")
            traces = {slow["labels"]["trace_id"] for each in linked for slow in each["exemplars"]}
            incidents = get_json(f"http://{LOOPBACK}:{run.ports[page]}/api/v1/incidents")["incidents"]
            sent = {slow["traceId"] for each in points for slow in each.get("exemplars", ())}
            assert len(sent) >= 2
            assert sent <= traces & {each["diagnoses"][0]["trace_id"] for each in incidents}
            wait_until(lambda page=page: run.api(page, f"label=team={MEDIA}")["day"]["pods"] == 150, "the page")

        for chosen in ({}, {"cluster": "streamed", "team": BILLING}):
            for query in dashboard_queries("waits-dashboard.json", __rate_interval="10m", **chosen):
                assert [value for value in run.prometheus.values(query, "cause").values() if value >= 0], query
