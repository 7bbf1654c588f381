"""Settings that would give a secret away, or leave the page open, stop a command at its start."""

import pytest
import yaml

from schedwatch.settings import load_settings
from tests.commands.running import run

PLAIN = {"mechanism": "PLAIN", "username": "app", "password": "hunter2222"}
OAUTH = {"mechanism": "OAUTHBEARER", "token_file": "token"}
CLIENT = PLAIN | {"mechanism": "OAUTHBEARER", "tls": True}
IN_THE_CLEAR = [PLAIN, OAUTH, CLIENT | {"token_url": "http://login.invalid/token"}]


@pytest.fixture
def refusal(tmp_path):
    """The one line with which a command refuses these settings."""

    def refusal(command, settings):
        (path := tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
        outcome = run(*command.split(), "--config", path)
        (line,) = outcome.err.splitlines()
        assert outcome.status == 2
        return line

    return refusal


@pytest.mark.parametrize("security", IN_THE_CLEAR)
@pytest.mark.parametrize("command", ["check --no-api", "collect", "process", "notify", "serve", "diagnose -"])
def test_a_login_that_would_send_its_secret_in_the_clear_is_refused(refusal, command, security):
    line = refusal(command, {"kafka_security": security})
    assert ("in the clear" in line, "allow_cleartext_secret" in line, "hunter" in line) == (True, True, False)


def test_the_login_to_a_shippers_kafka_is_refused_too(refusal):
    assert "shippers.kafka_security" in refusal("check --no-api", {"shippers": {"kafka_security": PLAIN}})


@pytest.mark.parametrize(
    "security",
    [
        *(each | {"allow_cleartext_secret": True} for each in IN_THE_CLEAR),
        PLAIN | {"tls": True},
        OAUTH | {"ca_file": "ca.crt"},
        PLAIN | {"mechanism": "SCRAM-SHA-512"},
        CLIENT | {"token_url": "https://login.invalid/token"},
        CLIENT | {"token_url": "http://localhost:8080/token"},
    ],
)
def test_any_other_login_is_taken(security):
    assert load_settings(None, kafka_security=security).kafka_security.mechanism == security["mechanism"]


@pytest.mark.parametrize("key", ["token", "token_file"])
@pytest.mark.parametrize("command", ["check --no-api", "serve"])
def test_an_empty_token_is_an_error(refusal, monkeypatch, command, key):
    for empty in ("", " \n", None):
        assert f"`web.{key}` is empty" in refusal(command, {"web": {key: empty, "behind_proxy": True}})
    for empty in ("", " "):
        monkeypatch.setenv(f"SCHEDWATCH_WEB_{key.upper()}", empty)
        assert f"`web.{key}` is empty" in refusal(command, {})


def test_check_finds_an_empty_token_file(refusal, tmp_path):
    (tmp_path / "token").write_text(" \n")
    assert "at least 16" in refusal("check --no-api", {"web": {"token_file": str(tmp_path / "token")}})
