"""What the commands that read a live cluster share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from connectors.sources.kubernetes.errors import ApiError, KubeconfigError
from schedwatch.errors import ServiceError, UsageError

LogFiles = Annotated[
    list[str] | None, Option("--log-file", metavar="GLOB", help="Follow these scheduler log files. Repeatable.")
]
NoApi = Annotated[bool, Option("--no-api", help="Read only the log files, and no API server.")]
SchedulerPods = Annotated[
    list[str] | None,
    Option(metavar="NAMESPACE:SELECTOR", help="The scheduler's pods. Default: kubeadm's and OpenShift's. Repeatable."),
]
SchedulerConfig = Annotated[
    str | None, Option(metavar="FILE", help="The configuration that the scheduler is meant to run with.")
]


@contextmanager
def cluster_failures_reported() -> Iterator[None]:
    """Gives a cluster's failures their exit status."""
    try:
        yield
    except KubeconfigError as error:
        raise UsageError(str(error)) from error
    except ApiError as error:
        raise ServiceError(str(error)) from error
