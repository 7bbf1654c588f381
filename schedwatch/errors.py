"""The failures that a command reports as one line and an exit status, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from connectors.kafka.errors import KafkaSettingError, KafkaUnavailableError
from connectors.sinks.base import SinkSettingError
from connectors.sources.kubernetes.errors import ApiError, KubeconfigError


class CommandError(Exception):
    exit_status: int


class UsageError(CommandError):
    """Wrong usage, or no input could be understood."""

    exit_status = 2


class ServiceError(CommandError):
    """A service or sink could not be reached."""

    exit_status = 3


@contextmanager
def failures_reported() -> Iterator[None]:
    """Gives the connectors' failures their exit status."""
    try:
        yield
    except (KafkaSettingError, KubeconfigError, SinkSettingError) as error:
        raise UsageError(str(error)) from error
    except (KafkaUnavailableError, ApiError) as error:
        raise ServiceError(str(error)) from error
