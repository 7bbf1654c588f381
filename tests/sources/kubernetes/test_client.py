"""Kubeconfigs, and the faults that a real API server cannot be made to produce on demand."""

import asyncio
import json
import os
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from connectors.errors import UsageError
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.kubeconfig import Target, find_targets, read_context
from pipeline.model.records import Event
from tests.services.processes import LOOPBACK, free_port, wait_until
from tests.sources.support import Following, write_kubeconfig

GONE = {"kind": "Status", "code": 410, "message": "too old resource version"}
FUTURE = {"kind": "Status", "code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}


def event(name):
    about = {"kind": "Pod", "namespace": "shop", "name": name}
    metadata = {"namespace": "shop", "name": name, "resourceVersion": "1"}
    return {"kind": "Event", "metadata": metadata, "involvedObject": about, "reason": "Scheduled"}


def page(*names, version="1", more=None):
    return 200, {
        "kind": "EventList",
        "metadata": {"resourceVersion": version, "continue": more},
        "items": [*map(event, names)],
    }


class Scripted(ThreadingHTTPServer):
    """Gives the answers to requests for events in order. Everything else is empty."""

    def __init__(self):
        super().__init__((LOOPBACK, free_port()), _Handler)
        self.answers = []
        self.asked = []
        self.clock_ahead = 0


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, body = 200, {"metadata": {"resourceVersion": "1"}} if "watch=" not in url.query else ""
        if url.path == "/api/v1/events" and self.server.answers:
            self.server.asked.append(dict(parse_qsl(url.query)))
            status, body = self.server.answers.pop(0)
        self.send_response_only(status)
        self.send_header("Date", formatdate(time.time() + self.server.clock_ahead, usegmt=True))
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body) + "\n").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with Scripted() as server:
        server.kubeconfig = write_kubeconfig(tmp_path / "config", scripted=f"http://{LOOPBACK}:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def get_events(kubeconfig):
    async def get():
        async with KubeClient(find_targets(str(kubeconfig))[0]) as client:
            return await client.get("/api/v1/events")

    return asyncio.run(get())


@pytest.mark.slow
@pytest.mark.parametrize(
    "before",
    [
        [page("a"), (200, ""), (410, GONE)],
        [page("a"), (200, ""), (200, {"type": "ERROR", "object": GONE})],
        [page("a", more="next"), (410, GONE)],
        [page("a"), (200, ""), (504, FUTURE)],
    ],
    ids=["as a status", "inside the stream", "for the next page", "a version from the future"],
)
def test_an_expired_version_leads_to_a_new_list_with_no_repeats(server, before):
    server.answers += [*before, page("a", more="next"), page("b", version="9"), (200, "")]
    with Following(server.kubeconfig) as following:
        following.wait_for(Event, name="b")
        following.wait_until_current()

    assert [each.name for each in following.parts(Event)] == ["a", "b"]
    assert [asked.get("continue") for asked in server.asked[-3:]] == [None, "next", None]
    assert server.asked[-1]["resourceVersion"] == "9"


@pytest.mark.slow
def test_a_watch_goes_on_from_its_last_bookmark_after_a_failure(server):
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}}
    server.answers += [page(), (200, bookmark), (429, {}), (200, {"type": "ADDED", "object": event("a")})]
    with Following(server.kubeconfig) as following:
        following.wait_for(Event, name="a")

    assert [asked.get("resourceVersion") for asked in server.asked] == [None, "1", "7", "7"]


@pytest.mark.slow
def test_heartbeats_are_on_the_clusters_clock(server):
    server.clock_ahead = 3600
    with Following(server.kubeconfig) as following:
        assert 3500 < following.wait_until_current().time - time.time() < 3602


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, "<html>Sign in</html>"), "did not answer as a Kubernetes API server does"),
        ((502, "Bad\n\x1b[31mgateway"), "answered 502: Bad gateway"),
        ((302, ""), "answered 302"),
    ],
)
def test_an_answer_that_is_not_kubernetes_is_named_in_one_clean_line(server, answer, message):
    server.answers.append(answer)
    with pytest.raises(ApiError, match=message):
        get_events(server.kubeconfig)


def with_pages(server, use):
    async def run():
        async with KubeClient(find_targets(str(server.kubeconfig))[0]) as client:
            return await use(client.pages("/api/v1/events"))

    return asyncio.run(run())


@pytest.mark.parametrize("answer", ["<html>Sign in</html>", '{"items": [{"a": 1}', '{"items": 5}', "[]"])
def test_a_list_that_is_not_kubernetes_is_never_taken_for_an_empty_one(server, answer):
    server.answers.append((200, answer))
    with pytest.raises(ApiError, match="did not answer as a Kubernetes API server does"):
        with_pages(server, anext)


def test_one_page_is_fetched_ahead_and_no_more(server):
    async def use(pages):
        await anext(pages)
        await asyncio.to_thread(wait_until, lambda: len(server.asked) > 1, "a request for the second page")
        await pages.aclose()
        await asyncio.sleep(0.1)

    server.answers += [page("a", more="second"), page("b", more="third"), page("c")]
    with_pages(server, use)
    assert [asked.get("continue") for asked in server.asked] == [None, "second"]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"exec": {"apiVersion": "v1", "command": "no-such-plugin"}}, "no-such-plugin"),
        ({"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", "echo log in >&2; exit 1"]}}, "log in"),
        ({"tokenFile": "absent"}, "absent"),
    ],
)
def test_credentials_that_cannot_be_loaded_are_named(server, user, message):
    config = yaml.safe_load(server.kubeconfig.read_text())
    config["users"][0]["user"] = user
    server.kubeconfig.write_text(yaml.safe_dump(config))
    with pytest.raises(ApiError, match=f"cannot load the credentials of the context scripted: .*{message}"):
        get_events(server.kubeconfig)


def test_kubeconfigs_merge_as_kubectls_do(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    first = write_kubeconfig(tmp_path / "first", a="https://first.invalid")
    second = write_kubeconfig(tmp_path / "other" / "second", b="https://b.invalid", a="https://second.invalid")
    second.write_text(second.read_text().replace("token: secret-token", "tokenFile: token"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, second])))

    (current,) = find_targets(None)
    assert read_context(current)["clusters"][0]["cluster"]["server"] == "https://first.invalid"
    (named,) = find_targets(None, ["b", "b"])
    assert read_context(named)["users"][0]["user"] == {"tokenFile": str(tmp_path / "other" / "token")}


def test_a_pod_with_no_kubeconfig_uses_its_own_account(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UsageError, match=r"no kubeconfig at ~/\.kube/config"):
        find_targets(None)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    assert find_targets(None) == [Target()]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("current-context: a", "current-context: c"), "has no context named c: choose with --context from a and b"),
        (("current-context: a", ""), "has no current context"),
        (("server: https://a.invalid", "server:"), "the cluster a of the context a has no server"),
        (("    user: a", "    user: nobody"), "the user nobody of the context a is not defined"),
        (("token: secret-token", "token: secret-token: ["), r"not valid YAML at line \d+$"),
    ],
)
def test_a_faulty_kubeconfig_is_named_and_never_quoted(tmp_path, edit, message):
    path = write_kubeconfig(tmp_path / "config", a="https://a.invalid", b="https://b.invalid")
    path.write_text(path.read_text().replace(*edit))
    with pytest.raises(UsageError, match=message) as raised:
        find_targets(str(path))
    assert "secret-token" not in str(raised.value)
