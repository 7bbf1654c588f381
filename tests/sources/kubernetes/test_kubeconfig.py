"""Kubeconfigs and networks with which kubectl works."""

import asyncio
import json
import os
import pty
import subprocess
import sys
import time
from base64 import b64decode, b64encode
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import yaml

from connectors.sources.kubernetes import client as client_module
from connectors.sources.kubernetes import exec_plugin
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.kubeconfig import find_targets
from tests.kafka.secure_broker import token
from tests.services.processes import CHECKOUT, clean_environment, wait_until
from tests.sources.kubernetes.network import PROXIED_HOST, https_server

API_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
def kubeconfig(tmp_path, chain, server):
    """Its authority is an intermediate certificate."""

    def write(user=None, **cluster):
        cluster = {"server": server.url, "certificate-authority": str(chain / "intermediate.crt")} | cluster
        config = {
            "current-context": "a",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "other", "user": {"token": "007"}}, {"name": "u", "user": user or {"token": "static"}}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in "ab"],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        return tmp_path / "config"

    return write


def get(path, contexts=(), times=1):
    async def ask(target):
        async with KubeClient(target) as client:
            return [await client.get("/version") for _ in range(times)]

    async def ask_all():
        return await asyncio.gather(*map(ask, find_targets(str(path), contexts)))

    return asyncio.run(ask_all())


def plugin(program, **more):
    """`program` sets `status`. It is given `info`, which is what the client has told it."""
    start = "import json, os, sys, time, subprocess; info = json.loads(os.environ['KUBERNETES_EXEC_INFO'])"
    end = f"print(json.dumps(dict(apiVersion={API_VERSION!r}, kind='ExecCredential', status=status)))"
    arguments = ["-S", "-c", "\n".join([start, program, end])]
    return {"exec": {"apiVersion": API_VERSION, "command": sys.executable, "args": arguments, **more}}


def bearers(server):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in server.requests]


def test_an_intermediate_authority_is_trusted_and_netrc_is_not_read(kubeconfig, server, netrc):
    get(kubeconfig())
    assert bearers(server) == ["static"]


def test_the_proxy_comes_from_the_kubeconfig_or_else_the_environment(kubeconfig, server, proxy, monkeypatch):
    get(kubeconfig(server=server.proxied_url, **{"proxy-url": proxy.url}))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    get(kubeconfig(server=server.proxied_url))
    get(kubeconfig())
    assert [request.path for request in proxy.requests] == [f"{PROXIED_HOST}:{server.server_port}"] * 2
    assert len(server.requests) == 3


def test_a_plugin_is_told_about_the_cluster_only_if_it_asks(kubeconfig, server, chain):
    echo = "status = {'token': json.dumps(info['spec'])}"
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}]
    get(kubeconfig(plugin(echo)))
    get(kubeconfig(plugin(echo, provideClusterInfo=True), extensions=extensions))
    plain, informed = map(json.loads, bearers(server))
    assert "cluster" not in plain
    assert b64decode(informed["cluster"].pop("certificate-authority-data")) == (chain / "intermediate.crt").read_bytes()
    assert informed["cluster"] == {"server": server.url, "config": {"audience": "prod"}}


def test_a_plugin_can_give_a_certificate(kubeconfig, server, chain):
    status = {"clientCertificateData": (chain / "client.crt").read_text()}
    status["clientKeyData"] = (chain / "client.key").read_text()
    server.answer = lambda request: (200, {}, {"subject": request.connection.getpeercert()["subject"]})
    assert get(kubeconfig(plugin(f"status = {status!r}"))) == [[{"subject": [[["commonName", "client"]]]}]]


def test_a_plugin_is_not_run_again_before_its_token_expires(kubeconfig, server, monkeypatch):
    monkeypatch.setattr(client_module, "_CREDENTIAL_SECONDS", 0)
    monkeypatch.setattr(client_module, "_SOONEST_RELOAD_SECONDS", 0)
    get(
        kubeconfig(plugin("status = dict(token=str(os.getpid()), expirationTimestamp='2100-01-01T00:00:00Z')")), times=2
    )
    first, second = bearers(server)
    assert first == second


def test_a_token_in_the_kubeconfig_wins_over_its_plugin(kubeconfig, server):
    get(kubeconfig(plugin("status = {'token': 'plugin'}") | {"token": "static"}))
    assert bearers(server) == ["static"]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@pytest.mark.slow
def test_a_plugin_that_waits_has_its_prompt_shown_and_is_ended_with_its_child(
    kubeconfig, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(exec_plugin, "_UNATTENDED_SECONDS", 4)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    program = f"""
child = subprocess.Popen(['sleep', '100'])
open({str(tmp_path / "pids")!r}, 'w').write(f'{{os.getpid()}} {{child.pid}}')
print('Open the page and enter ABCD', file=sys.stderr, flush=True)
child.wait()"""
    with pytest.raises(ApiError, match=r"gave no answer within 4 s\. Open the page and enter ABCD"):
        get(kubeconfig(plugin(program)))
    assert "enter ABCD" in caplog.text
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


@pytest.mark.slow
def test_at_a_terminal_a_plugin_can_ask_for_a_code(kubeconfig, server):
    asking = "assert info['spec']['interactive']; print('Code?', file=sys.stderr); status = {'token': input()}"
    path = kubeconfig(plugin(asking, interactiveMode="Always"))
    command = [sys.executable, "-m", "schedwatch", "check", "--kubeconfig", path]
    person, terminal = pty.openpty()
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, cwd=CHECKOUT, env=clean_environment(), **streams),
        os.fdopen(person, "r+b", 0) as screen,
    ):
        os.close(terminal)
        assert b"Code?" in screen.readline()
        screen.write(b"123456\n")
        wait_until(lambda: server.requests)
    assert set(bearers(server)) == {"123456"}


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("status = {}"), "neither a token nor a certificate"),
        (plugin("print('Welcome'); status = {'token': 'private'}"), "did not print an ExecCredential"),
        (plugin("status = {'token': 'private'}", apiVersion="v2"), "the kubeconfig asks for v2"),
        (plugin("", command="no-such-plugin", installHint="Ask for it."), r"not installed\. Ask for it"),
        (plugin("", interactiveMode="Always"), "needs a terminal"),
        ({"token": "private", "as-groups": ["admins"]}, "need a user to act as"),
        ({"token": "private", "as": "a", "as-groups": "admins"}, "as-groups must be a list"),
    ],
)
def test_a_login_that_fails_says_why_and_sends_nothing(kubeconfig, server, monkeypatch, user, message):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    with pytest.raises(ApiError, match=message) as failure:
        get(kubeconfig(user))
    assert ("private" in str(failure.value), server.requests) == (False, [])


@pytest.mark.kubernetes
def test_impersonation_gives_the_identity_that_kubectl_gets(control_plane, tmp_path):
    config = yaml.safe_load(control_plane.admin_kubeconfig.read_text())
    acting = {"as": "viewer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"a.test/why": ["one", "two"]}}
    config["users"][0]["user"] |= acting
    (path := tmp_path / "acting").write_text(yaml.safe_dump(config))

    async def who_am_i():
        async with KubeClient(find_targets(str(path))[0]) as client:
            with pytest.raises(ApiError, match='User "viewer" cannot list'):
                await client.get("/api/v1/pods")
            return await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})

    by_kubectl = json.loads(control_plane.kubectl("auth", "whoami", "-o", "json", kubeconfig=path))["status"]
    assert asyncio.run(who_am_i())["status"] == by_kubectl
    assert by_kubectl["userInfo"]["extra"] == acting["as-user-extra"]


class Provider:
    """An identity provider that takes each refresh token once, and its client's login only in the form."""

    def __init__(self, server, chain):
        self.refresh_token, self.id_tokens, self.lifetime = "first", [], 3600
        self._server, server.answer = server, self._answer
        config = {"client-id": "cli", "idp-issuer-url": server.url, "refresh-token": "first", "id-token": token(-10)}
        config["idp-certificate-authority-data"] = b64encode((chain / "intermediate.crt").read_bytes()).decode()
        self.user = {"auth-provider": {"name": "oidc", "config": config}}

    def _answer(self, request):
        if request.command == "GET":
            return 200, {}, {"token_endpoint": f"{self._server.url}/token"}
        expected = {"grant_type": "refresh_token", "refresh_token": self.refresh_token, "client_id": "cli"}
        if dict(parse_qsl(request.body.decode())) != expected:
            return 400, {}, {"error": "invalid_grant"}
        self.refresh_token += "+next"
        self.id_tokens.append(token(self.lifetime))
        return 200, {}, {"id_token": self.id_tokens[-1], "refresh_token": self.refresh_token}


@pytest.fixture
def provider(chain):
    with https_server(chain) as server:
        yield Provider(server, chain)


def test_refreshed_oidc_tokens_are_saved_once_and_nothing_else_changes(kubeconfig, server, provider, tmp_path):
    path = kubeconfig(provider.user)
    path.chmod(0o600)
    expected = yaml.safe_load(path.read_text())
    (link := tmp_path / "link").symlink_to(path)
    get(link, contexts=["a", "b"])
    get(link)

    [id_token] = provider.id_tokens
    assert bearers(server) == [id_token] * 3
    expected["users"][1]["user"]["auth-provider"]["config"] |= {"id-token": id_token, "refresh-token": "first+next"}
    assert yaml.safe_load(path.read_text()) == expected
    assert (link.is_symlink(), path.stat().st_mode & 0o777, list(tmp_path.glob("*.lock"))) == (True, 0o600, [])


def test_oidc_tokens_that_cannot_be_saved_are_kept_in_memory(kubeconfig, server, provider, monkeypatch, caplog):
    def refuse_writes(path, mode="r", *arguments, **options):
        if "+" in mode:
            raise PermissionError(30, "Read-only file system")
        return real_open(path, mode, *arguments, **options)

    path, real_open, provider.lifetime = kubeconfig(provider.user), Path.open, 1
    monkeypatch.setattr(Path, "open", refuse_writes)
    monkeypatch.setattr("connectors.sources.kubernetes.oidc._unsaved", {})
    get(path)
    get(path)
    assert bearers(server) == provider.id_tokens
    assert caplog.text.count("cannot save the new OIDC tokens") == 1


def test_an_identity_provider_that_is_not_trusted_gets_no_refresh_token(kubeconfig, provider):
    del provider.user["auth-provider"]["config"]["idp-certificate-authority-data"]
    with pytest.raises(ApiError, match="certificate verify failed"):
        get(kubeconfig(provider.user))
    assert provider.refresh_token == "first"


@pytest.mark.slow
def test_a_throttled_request_waits_as_long_as_it_is_told_to(kubeconfig, server):
    def answer(_):
        times.append(time.monotonic())
        return answers.pop(0)

    times, answers = (
        [],
        [(429, {"Retry-After": "2"}, {}), (429, {}, {}), (503, {"Retry-After": "0"}, {}), (200, {}, {})],
    )
    server.answer = answer
    assert get(kubeconfig()) == [[{}]]
    assert (len(times), times[1] - times[0] >= 2) == (4, True)


@pytest.mark.parametrize(("status", "headers", "requests"), [(429, {"Retry-After": "0"}, 10), (503, {}, 1)])
def test_retries_come_to_an_end(kubeconfig, server, status, headers, requests):
    server.answer = lambda _: (status, headers, {})
    with pytest.raises(ApiError, match=f"answered {status}"):
        get(kubeconfig())
    assert len(server.requests) == requests
