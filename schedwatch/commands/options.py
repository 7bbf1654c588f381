"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Format(StrEnum):
    text = "text"
    json = "json"


Config = Annotated[Path | None, Option(metavar="FILE", help="Settings, as YAML.")]
Cluster = Annotated[str | None, Option(metavar="NAME", help="The cluster's name.")]
Labels = Annotated[
    list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label for every diagnosis. Repeatable.")
]
Year = Annotated[int | None, Option(min=2000, max=2070, help="The year of klog lines, if no input gives it.")]
Zone = Annotated[
    str | None, Option("--tz", metavar="ZONE", help="Their zone, if no input gives it: Europe/Berlin or +02:00.")
]
Kafka = Annotated[list[str] | None, Option(metavar="HOST:PORT", help="A Kafka broker. Repeatable.")]
Alertmanager = Annotated[list[str] | None, Option(metavar="URL", help="Send alerts here. Repeat for each instance.")]
Otlp = Annotated[str | None, Option(metavar="URL", help="Send traces here. Default: OTEL_EXPORTER_OTLP_ENDPOINT.")]
Webhook = Annotated[list[str] | None, Option(metavar="URL", help="Post diagnoses here as JSON. Repeatable.")]
Kubeconfig = Annotated[str | None, Option(metavar="FILE", help="Default: KUBECONFIG, ~/.kube/config, or in-cluster.")]
Contexts = Annotated[
    list[str] | None, Option("--context", metavar="NAME", help="A kubeconfig context. Repeat for more clusters.")
]
