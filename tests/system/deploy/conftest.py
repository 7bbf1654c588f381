import json

import pytest

from tests.services import deploy_tools
from tests.services.cache import run
from tests.services.processes import CHECKOUT, clean_environment
from tests.system.deploy.support import CHART


@pytest.fixture(scope="session")
def tool(tmp_path_factory):
    """Runs helm, docker-compose, promtool or amtool in the checkout, with a home and a kubeconfig of its own."""
    programs, home = deploy_tools.install(), tmp_path_factory.mktemp("home")
    env = {"PATH": clean_environment()["PATH"], "HOME": str(home), "KUBECONFIG": str(home / "none")}
    return lambda name, *arguments: run(programs[name], *arguments, cwd=CHECKOUT, env=env)


@pytest.fixture
def helm(tool, tmp_path):
    def helm(*arguments, **values):
        (tmp_path / "values.json").write_text(json.dumps(values))
        return tool("helm", *arguments, CHART, "--values", tmp_path / "values.json")

    return helm
