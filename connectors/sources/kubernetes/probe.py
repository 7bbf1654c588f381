"""Asks the API server one small question every few seconds: whether it answers, its time, and which cluster it is."""

import asyncio
import logging
import time
from contextlib import suppress
from math import inf

from connectors.sources.kubernetes.errors import ApiError, DeniedError, UnreachableError
from connectors.sources.kubernetes.reader import ClusterAccess
from pipeline.model.text import shorten
from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import mapping, text_of

_INTERVAL_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0
_VERSION_SECONDS = 120.0

logger = logging.getLogger(__name__)


class Probe:
    def __init__(self, cluster: ClusterAccess) -> None:
        self._client = cluster.client
        self._feeds = cluster.feeds
        self.cluster_uid: str | None = None
        self.cluster_created: float | None = None
        # The error is set while the server does not answer, or refuses the credentials.
        self.error: ApiError | None = None
        # The time at which the server last went away or came back, on the cluster's clock.
        self.since = -inf
        self.server_version: str | None = None
        self._version_due = -inf

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS if self.error else _INTERVAL_SECONDS)
            await self.ask()

    async def ask(self) -> None:
        began, failure = time.monotonic(), None
        try:
            # A namespace is read from etcd, so this request fails without etcd, unlike /readyz.
            namespace = await self._client.get_within(_PATIENCE_SECONDS, "/api/v1/namespaces/kube-system")
            self.cluster_uid = text_of(mapping(namespace, "metadata").get("uid")) or None
            self.cluster_created = parse_rfc3339(mapping(namespace, "metadata").get("creationTimestamp"))
        except ApiError as error:
            if isinstance(error, UnreachableError | DeniedError) and error.status != 403:
                failure = error
        if bool(failure) != bool(self.error):
            self.since = self._client.now() - (time.monotonic() - began if failure else 0.0)
            self._feeds.is_server_away = bool(failure)
            if failure:
                logger.warning("%s: %s; retrying", self._feeds.cluster, failure)
            else:
                logger.info("%s: the API server answers again", self._feeds.cluster)
                self._feeds.server_returned.set()
                self._feeds.server_returned.clear()
        if not failure and (self.error or began >= self._version_due):
            self._version_due = began + _VERSION_SECONDS
            self.error = None
            with suppress(ApiError):
                version = await self._client.get_within(_PATIENCE_SECONDS, "/version")
                self.server_version = shorten(text_of(version.get("gitVersion")), 100) or None
        self.error = failure
