"""Options that several commands share, and the settings that they stand for."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from schedwatch.settings import Settings, load_settings, parse_pairs

# Most parameters have the name of their setting. `diagnose --live` only shares its name with a section.
SETTING_OF_PARAMETER = {name: name for name in Settings.__struct_fields__ if name != "live"} | {
    "scheduler_pods": "live__scheduler_pods",
    "scheduler_config": "live__scheduler_config",
    "log_files": "live__log_files",
    "state_dir": "live__state_dir",
    "from_topics": "shippers__topics",
    "partitions": "topics__partitions",
    "replication": "topics__replication",
}

Format = Literal["text", "json"]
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
LogFiles = Annotated[
    list[str] | None, Option("--log-file", metavar="GLOB", help="Follow these scheduler log files. Repeatable.")
]
NoApi = Annotated[bool, Option("--no-api", help="Read only the log files, and no API server.")]
_USUAL_PODS = "The scheduler's pods. Default: kubeadm's and OpenShift's. Repeatable."
SchedulerPods = Annotated[list[str] | None, Option(metavar="NAMESPACE:SELECTOR", help=_USUAL_PODS)]
SchedulerConfig = Annotated[
    str | None, Option(metavar="FILE", help="The configuration that the scheduler is meant to run with.")
]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")]
Partitions = Annotated[int | None, Option(metavar="N", help="Partitions of each new topic. Default: 8.")]
Replication = Annotated[
    int | None, Option(metavar="N", help="Replicas of each new topic. Default: 3, or every broker if there are fewer.")
]


def settings_from(parameters: dict[str, Any]) -> Settings:
    """`parameters` are a command's `locals()`, so that every option that it declares reaches its setting."""
    flags = {SETTING_OF_PARAMETER[name]: value for name, value in parameters.items() if name in SETTING_OF_PARAMETER}
    flags |= {"labels": parse_pairs(flags.get("labels")), "live__api": False if parameters.get("no_api") else None}
    return load_settings(parameters["config"], **flags)
