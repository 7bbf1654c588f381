import os

import pytest

from tests.sources.kubernetes.network import https_server, make_chain, tunnelling_proxy


@pytest.fixture(autouse=True)
def _no_outside_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def netrc(monkeypatch, tmp_path):
    """A login for every host, which no request is to carry."""
    (tmp_path / "netrc").write_text("default login me password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


@pytest.fixture(scope="session")
def chain(tmp_path_factory):
    return make_chain(tmp_path_factory.mktemp("chain"))


@pytest.fixture
def server(chain):
    with https_server(chain) as server:
        yield server


@pytest.fixture
def proxy():
    with tunnelling_proxy() as proxy:
        yield proxy
