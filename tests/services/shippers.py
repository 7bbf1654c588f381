"""Other log shippers, for the tests of the relay and for the benchmark."""

import os
import re
from pathlib import Path

from tests.services.cache import installed, require, run

COLLECTOR_VERSION = "0.139.0"


def install_collector():
    """The OpenTelemetry Collector, built from its Go modules."""
    source = Path(__file__).with_name("collector.go").read_text()
    # The others are stable modules, with versions of their own, which these bring in.
    unstable = re.findall(r'"(\S+/(?:\w+receiver|\w+exporter|\w+processor|otelcol))"', source)

    def build(folder):
        go = require("go", "Go 1.25 or later (https://go.dev/dl/)")
        (folder / "main.go").write_text(source)
        modules = " ".join(f"{module}@v{COLLECTOR_VERSION}" for module in unstable)
        for step in ("mod init collector", f"get {modules}", "build -mod=mod -buildvcs=false -o otelcol ."):
            run(go, *step.split(), cwd=folder, env=os.environ | {"GOWORK": "off"})

    return installed(f"otelcol-{COLLECTOR_VERSION}-{len(unstable)}-components", build) / "otelcol"
