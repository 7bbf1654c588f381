"""A collector with the shipped role says what a real cluster could lose, and pages nobody."""

import pytest

from tests.services.processes import LOOPBACK, free_port
from tests.services.queries import answers, get_json
from tests.sources.support import as_collector
from tests.stream.harness import scrape
from tests.system.on_call.site import NAMESPACE, running_site

pytestmark = pytest.mark.kubernetes


def test_the_margin_follows_the_cluster_and_a_refusal_that_ends_in_a_stop_is_resolved(children, tmp_path):
    with running_site(tmp_path / "site") as site:
        pool, _ = site.add_pool("general", zones=3)
        web, api = site.deploy("web", pool, 4), f"http://{LOOPBACK}:{(port := free_port())}/api/v1"

        def start():
            flags = ("--kubeconfig", as_collector(site.cluster), "--cluster", "prod", "--listen", port)
            env = {"SCHEDWATCH_LIVE_MARGIN_SECONDS": "2", "SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "5"}
            return children.schedwatch("watch", *flags, env=env)

        def get(what, query=""):
            return get_json(f"{api}/{what}?{query}")[what] if answers(f"{api}/{what}") else []

        def waiting_without_a_zone():
            return [each["pods"] for margin in get("margins") for each in margin["trials"] if each["scope"] == "zone"]

        watch = start()
        watch.wait_until(lambda: waiting_without_a_zone() == [0, 0, 0])
        site.scale(6, web)
        watch.wait_until(lambda: waiting_without_a_zone() == [2, 2, 2])
        watch.wait_until(
            lambda: scrape(port).get(f'schedwatch_pool_requested_ratio{{cluster="prod",pool="{pool}"}}') == 1
        )
        assert get("incidents", "state=open") == []

        quota = {"metadata": {"name": "team", "namespace": NAMESPACE}, "spec": {"hard": {"pods": "6"}}}
        site.cluster.create({"apiVersion": "v1", "kind": "ResourceQuota"} | quota)
        watch.wait_until(lambda: site.cluster.get("v1", "ResourceQuota", "team", NAMESPACE)["status"].get("used"))
        site.scale(8, web)
        watch.wait_until(lambda: get("incidents", "state=open"))
        watch.stop()
        site.scale(6, web)
        site.wait_until_whole(web)
        start().wait_until(lambda: [each["state"] for each in get("incidents")] == ["resolved"])
