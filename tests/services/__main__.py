"""`python -m tests.services install` fills the cache; `stack` runs Kafka, Alertmanager and Jaeger for a person."""

import argparse
import shlex
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.services import alertmanager, control_plane, jaeger, kafka
from tests.services.cache import MissingPrerequisite, cache_folder
from tests.services.processes import CHECKOUT

_INSTRUCTIONS = """
Kafka         {kafka.address}
Alertmanager  {alertmanager.url}
Jaeger        {jaeger.url}  (OTLP: {jaeger.otlp_http}, {otlp_grpc})
Their logs    {folder}

Run the first two in terminals of their own and the others in a third, then open Alertmanager and Jaeger:

  {schedwatch} process --kafka {kafka.address}
  {schedwatch} notify --kafka {kafka.address} --alertmanager {alertmanager.url} --otlp {jaeger.otlp_http}
  {schedwatch} collect --kafka {kafka.address} --cluster recovered {ended}
  {schedwatch} collect --kafka {kafka.address} --cluster broken {still_open}

Both incidents are traced, at the time when they were recorded. Only the second is still open, so only it alerts.
Ctrl-C stops the services and deletes their data.
"""


def install(services):
    """Returns what is missing, and installs the rest."""

    def attempt(service):
        try:
            service.install()
        except MissingPrerequisite as missing:
            return str(missing)
        return None

    print(f"Checking the services in {cache_folder()}. The first time, building them takes minutes.", flush=True)
    with ThreadPoolExecutor() as threads:
        return sorted(set(filter(None, threads.map(attempt, services))))


def run_stack():
    with tempfile.TemporaryDirectory(prefix="schedwatch-stack-") as folder, ExitStack() as running:
        services = {
            kind.__name__.lower(): running.enter_context(kind(Path(folder) / kind.__name__.lower()))
            for kind in (kafka.Kafka, alertmanager.Alertmanager, jaeger.Jaeger)
        }
        details = {
            "folder": folder,
            "otlp_grpc": services["jaeger"].otlp_grpc.replace("http:", "grpc:"),
            "schedwatch": shlex.quote(str(Path(sys.executable).with_name("schedwatch"))),
            "ended": shlex.quote(str(CHECKOUT / "examples" / "apiserver-outage")),
            "still_open": shlex.quote(str(CHECKOUT / "tests" / "recorded" / "no-leader-1.34")),
        }
        print(_INSTRUCTIONS.format(**services, **details), flush=True)
        while not (ended := [name for name, service in services.items() if not service.child.running]):
            time.sleep(0.5)
        sys.exit(f"{ended[0]} has stopped. Its log ends:\n{services[ended[0]].child.log[-2000:]}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.services", description=__doc__)
    parser.add_argument("job", choices=["install", "stack"])
    if parser.parse_args().job == "install":
        for missing in install([kafka, alertmanager, jaeger, control_plane]):
            print(f"Some tests cannot run. {missing}", file=sys.stderr)
    elif missing := install([kafka, alertmanager, jaeger]):
        sys.exit("\n".join(missing))
    else:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run_stack()


main()
