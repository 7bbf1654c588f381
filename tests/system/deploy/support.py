"""The files that are deployed, and containers' commands run as plain processes."""

import json
import sys
from string import Template
from urllib.request import Request, urlopen

from tests.services.processes import CHECKOUT, LOOPBACK, free_port, wait_until

CHART = CHECKOUT / "deploy" / "helm" / "schedwatch"
RULES, OBJECTIVE = CHART / "files" / "rules.yaml", CHART / "files" / "objective.yaml"


def dashboard_queries(name="dashboard.json", **chosen):
    """As Grafana sends them, with these values of the dashboard's variables."""
    dashboard = json.loads((CHART / "files" / name).read_text())
    variables = dashboard["templating"]["list"]
    values = {each["name"]: each.get("allValue", each["query"]) for each in variables}
    values |= {"__rate_interval": "1m", "__range": "30m"} | chosen
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return [Template(query).substitute(values) for query in queries]


class Container:
    """`outside` maps the paths and addresses inside a container to this machine's."""

    def __init__(self, children, name, command, env, outside):
        address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{address}"
        self._outside = outside | {"0.0.0.0:8080": address, "*:8080": address}
        program = {"schedwatch": [sys.executable, "-m", "schedwatch"], "python": [sys.executable]}[command[0]]
        env = {key: self._moved(value) for key, value in env.items()} | {"PYTHONPATH": str(CHECKOUT)}
        self._start = lambda: children.start(*program, *map(self._moved, command[1:]), name=name, env=env)
        self.child = self._start()

    def _moved(self, word):
        inside = next((each for each in self._outside if word.startswith(each)), None)
        return word if inside is None else f"{self._outside[inside]}{word.removeprefix(inside)}"

    def wait_until_ready(self, restarts=0):
        for _ in range(restarts):
            wait_until(lambda: not self.child.running or self._is_ready())
            self.child = self.child if self.child.running else self._start()
        self.child.wait_until(self._is_ready, "it to be ready")

    def _is_ready(self):
        try:
            return self.get("/readyz")
        except OSError:
            return False

    def get(self, path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with urlopen(Request(self.url + path, headers=headers)) as response:
            return response.read().decode()
