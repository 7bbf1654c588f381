"""One Prometheus Alertmanager, which notifies nobody unless it is given a configuration that does."""

import yaml

from tests.services.cache import go_program
from tests.services.processes import LOOPBACK, Service, free_port
from tests.services.queries import answers, get_json

# Later Go modules lack the compiled UI and do not build.
VERSION = "0.31.1"

_SILENT = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}


def install():
    return go_program("github.com/prometheus/alertmanager/cmd/alertmanager", VERSION)


class Alertmanager(Service):
    def __init__(self, folder, config=_SILENT):
        super().__init__(folder)
        self._program = install()
        self._address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{self._address}"
        (self.folder / "alertmanager.yml").write_text(yaml.safe_dump(config))

    def command(self):
        return [
            self._program,
            f"--config.file={self.folder / 'alertmanager.yml'}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={self._address}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]

    def is_ready(self):
        return answers(f"{self.url}/api/v2/status")

    def alerts(self, **labels):
        """The alerts that are firing and have these labels. The API does not list resolved ones."""
        return [alert for alert in get_json(f"{self.url}/api/v2/alerts") if labels.items() <= alert["labels"].items()]
