"""One Prometheus, which scrapes each second."""

import shutil
from urllib.parse import urlencode

import yaml

from tests.services import deploy_tools
from tests.services.processes import LOOPBACK, Service, free_port
from tests.services.queries import answers, get_json


class Prometheus(Service):
    def __init__(self, folder, ports, rules):
        super().__init__(folder)
        self._program = shutil.which("prometheus") or deploy_tools.from_debian("prometheus")
        self._address = f"{LOOPBACK}:{free_port()}"
        job = {"job_name": "schedwatch", "static_configs": [{"targets": [f"{LOOPBACK}:{port}" for port in ports]}]}
        intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": intervals, "rule_files": [str(rules)], "scrape_configs": [job]}
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def command(self):
        return [
            self._program,
            f"--config.file={self.folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={self._address}",
            "--enable-feature=exemplar-storage",
        ]

    def is_ready(self):
        return answers(f"http://{self._address}/api/v1/targets")

    def ask(self, query, api="query"):
        return get_json(f"http://{self._address}/api/v1/{api}?{urlencode({'query': query})}")["data"]

    def values(self, query, by):
        return {each["metric"].get(by): float(each["value"][1]) for each in self.ask(query)["result"]}
