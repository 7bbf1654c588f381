"""The files that are deployed, and containers' commands run as plain processes."""

import json
import sys
from urllib.request import Request, urlopen

from tests.services.processes import CHECKOUT, LOOPBACK, free_port, wait_until

CHART = CHECKOUT / "deploy" / "helm" / "schedwatch"
RULES = CHART / "files" / "rules.yaml"


def dashboard_queries():
    panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]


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
