"""Other log shippers, for the tests of the relay and for the benchmark."""

import re
from pathlib import Path

from tests.services.cache import go_build

COLLECTOR_VERSION = "0.139.0"


def install_collector():
    """The OpenTelemetry Collector, built from its Go modules."""
    source = Path(__file__).with_name("collector.go").read_text()
    # The others are stable modules, with versions of their own, which these bring in.
    unstable = re.findall(r'"(\S+/(?:\w+receiver|\w+exporter|\w+processor|otelcol))"', source)
    modules = [f"{module}@v{COLLECTOR_VERSION}" for module in unstable]
    version = f"{COLLECTOR_VERSION}-{len(unstable)}-components"
    return go_build("otelcol", version, ".", modules, prepare=lambda folder, _: (folder / "main.go").write_text(source))
