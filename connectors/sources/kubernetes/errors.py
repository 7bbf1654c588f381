"""What can go wrong with a cluster, each worded as one line for a person."""

from typing import Literal

from connectors.errors import ServiceError

Failure = Literal["refused", "timeout", "dns", "server_error"]


class LoginError(Exception):
    """A kubeconfig's user gave no credentials."""


class ApiError(ServiceError):
    """A request failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, failure: Failure = "server_error") -> None:
        super().__init__(message)
        self.status = status
        self.failure: Failure = failure
        # The seconds after which a busy server asked for the request to be made again.
        self.retry_after: float | None = None


class UnreachableError(ApiError):
    """The server gave no answer, or one that says that it has failed."""


class DeniedError(ApiError):
    """A right is missing (403), the credentials are refused (401), or there are none that work (0)."""


class NotFoundError(ApiError):
    """The object is absent, or the cluster does not serve its kind."""


class ExpiredError(ApiError):
    """The server can no longer go on from this resource version or page: list again."""
