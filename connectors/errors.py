"""The failures that a command reports as one line and an exit status, with no traceback."""


class CommandError(Exception):
    exit_status: int


class UsageError(CommandError):
    """Wrong usage, a setting that cannot work, or no input that could be understood."""

    exit_status = 2


class ServiceError(CommandError):
    """A service or sink could not be reached."""

    exit_status = 3


class KafkaUnavailableError(ServiceError):
    """Kafka could not be reached, or refused what was asked of it."""
