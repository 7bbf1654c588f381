import pytest
import requests

from connectors.errors import UsageError
from schedwatch.web.access import Access
from schedwatch.web.settings import WebSettings
from tests.schema import validate
from tests.services.processes import LOOPBACK, free_port, is_listening
from tests.sinks.support import closed_url, firing, resolved, revised
from tests.sources.support import klog
from tests.stream.harness import Stream, records_of
from tests.web.support import Site, play

TOKEN = "0123456789abcdef"
PATHS = ["", "?cluster=east", "api/v1/clusters", "api/v1/incidents", "?static=refresh.js"]


def test_the_api_gives_clusters_by_health_and_incidents_with_their_chains():
    with Site() as site:
        cases = {"a": "cold-start-1.34", "b": "missing-label-1.34", "c": "no-leader-1.34", "d": "apiserver-outage-1.34"}
        play(site.board, {name: (case, {"env": name}) for name, case in cases.items()})
        clusters = site.get("api/v1/clusters").json()["clusters"]
        assert [(each["name"], each["health"]) for each in clusters] == [
            ("c", "critical"),
            ("b", "warning"),
            ("a", "healthy"),
            ("d", "healthy"),
        ]

        answer = site.get("api/v1/incidents?state=open&limit=1").json()
        (incident,) = answer["incidents"]
        assert (answer["total"], [each["cause"] for each in incident["diagnoses"]]) == (
            2,
            ["no_leader", "not_scheduling"],
        )
        validate(incident["diagnoses"][0])
        assert site.get(f"api/v1/incidents/{incident['diagnoses'][1]['id']}").json()["id"] == incident["id"]
        assert site.get("api/v1/incidents?state=open&offset=1").json()["incidents"][0]["clusters"] == ["b"]
        assert {each["state"] for each in site.get("api/v1/incidents?cluster=d").json()["incidents"]} == {"resolved"}
        assert [each["name"] for each in site.get("api/v1/clusters?q=node_selector").json()["clusters"]] == ["b"]


def test_an_incident_lists_its_changes_and_history_is_bounded():
    lasting, serious = firing(), firing()
    with Site(history=2) as site:
        for each in (lasting, revised(lasting), revised(lasting, severity="critical"), serious, resolved(serious)):
            site.board.add(each)
        for _ in range(5):
            site.board.add(resolved(firing(severity="info", peak_severity="info")))
        changes = site.get(f"api/v1/incidents/{lasting.id}").json()["changes"]
        assert [change["severity"] for change in changes] == ["warning", "critical"]
        ids = [each["id"] for each in site.get("api/v1/incidents").json()["incidents"]]
        assert (len(ids), serious.id in ids) == (3, True)


def test_bad_requests_get_a_plain_answer_and_nothing_can_be_written():
    with Site() as site:
        wrong = ["api/v1/incidents?limit=-1", "api/v1/incidents?limit=5000", "api/v1/incidents?state=x"]
        absent = ["api/v1/incidents/x", "?incident=x", "?cluster=x", "?static=report.html"]
        assert [site.get(path).status_code for path in wrong + absent] == [400] * 3 + [404] * 4
        assert requests.post(site.url + "api/v1/incidents").status_code == 405


def test_with_a_token_everything_but_the_probes_needs_it(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    with Site(token_file=str(tmp_path / "token")) as site:
        site.board.add(firing(cluster="east"))

        def statuses(**options):
            return {site.get(path, **options).status_code for path in PATHS}

        assert statuses() == statuses(auth=("me", "wrong")) == statuses(headers={"Authorization": "Basic é"}) == {401}
        assert statuses(auth=("me", TOKEN)) == statuses(headers={"Authorization": f"Bearer {TOKEN}"}) == {200}
        assert site.get("healthz").status_code == 200


@pytest.mark.parametrize(("web", "status"), [({}, 403), ({"behind_proxy": True}, 200), ({"page": False}, 404)])
def test_under_another_name_than_localhost_it_answers_only_behind_a_proxy(web, status):
    with Site(**web) as site:
        assert site.get(headers={"Host": "pages.example.com"}).status_code == status


@pytest.mark.parametrize(
    ("web", "host", "complaint"),
    [
        ({}, "0.0.0.0", "SCHEDWATCH_WEB_TOKEN"),
        ({}, "::", "SCHEDWATCH_WEB_TOKEN"),
        ({"token": ""}, "0.0.0.0", "at least 16"),
        ({"token_file": "absent"}, LOOPBACK, "No such file"),
    ],
)
def test_it_is_never_open_by_accident(web, host, complaint):
    with pytest.raises(UsageError, match=complaint):
        Access(WebSettings(**web), host)


def test_without_kafka_serve_says_so(children):
    serve = children.schedwatch("serve", "--kafka", closed_url().removeprefix("http://"), "--listen", free_port())
    assert serve.wait() == 3
    assert "cannot reach Kafka" in serve.log.splitlines()[-1]


def started(child, port):
    child.wait_until(lambda: is_listening(port) and requests.get(f"http://{LOOPBACK}:{port}/readyz").ok, "readiness")
    return lambda path="": requests.get(f"http://{LOOPBACK}:{port}/{path}")


def health_of(get):
    return {each["name"]: each["health"] for each in get("api/v1/clusters").json()["clusters"]}


@pytest.mark.kafka
def test_serve_shows_what_workers_find_and_does_not_look_healthy_without_one(kafka, children):
    stream, port = Stream(kafka.address, children), free_port()
    serve = children.schedwatch("serve", "--listen", port, env=stream.env)
    get = started(serve, port)
    assert "No worker has been heard from" in get().text

    stream.start_worker()
    stream.ship([*records_of("no-leader-1.34", "east"), *records_of("cold-start-1.34", "west")])
    serve.wait_until(lambda: health_of(get) == {"east": "critical", "west": "healthy"}, "both clusters")
    serve.wait_until(lambda: "No worker" not in get().text, "the watchdog")
    assert serve.stop() == 0

    again = children.schedwatch("serve", "--listen", port, env=stream.env)
    started(again, port)
    again.wait_until(lambda: health_of(get) == {"east": "critical", "west": "healthy"}, "the same after a restart")


@pytest.mark.slow
def test_watch_serves_the_same_page(children, tmp_path):
    (log := tmp_path / "scheduler.log").write_text(klog('"Starting Kubernetes Scheduler" version="v1.34.3"') + "\n")
    port = free_port()
    watch = children.schedwatch("watch", "--no-api", "--log-file", log, "--cluster", "east", "--listen", port)
    get = started(watch, port)
    watch.wait_until(lambda: "v1.34.3" in get("?cluster=east").text, "the cluster's profile")
    with log.open("a") as file:
        file.write(
            "panic: runtime error: invalid memory address or nil pointer dereference\n\ngoroutine 1 [running]:\n"
        )
    watch.wait_until(lambda: "scheduler_crash" in get("api/v1/incidents").text, "the crash")
    assert watch.stop() == 0
