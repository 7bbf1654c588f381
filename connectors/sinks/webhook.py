"""Posts each revision of a diagnosis to a URL, as the JSON object that `--format json` prints, and its links."""

import hashlib
import json
from http import HTTPStatus
from urllib.parse import quote, urlsplit

import msgspec

from connectors.errors import UsageError
from connectors.sinks.base import QueueSink
from connectors.sinks.endpoints import webhook_endpoint
from connectors.sinks.filtering import Selection
from connectors.sinks.links import web_links_of
from connectors.sinks.posting import INVALID, Poster
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_FINAL = (*INVALID, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


class WebhookSink(QueueSink[Diagnosis]):
    batch_size = 1
    _transport: Poster

    def __init__(self, url: str, settings: SinkSettings) -> None:
        parts = urlsplit(endpoint := webhook_endpoint(url))
        if "@" in parts.netloc and "authorization" in map(str.lower, settings.webhook_headers):
            raise UsageError("a webhook takes credentials in its URL or an Authorization header, not both")
        # The path of a webhook is often its secret, so a digest tells two on one host apart.
        digest = hashlib.sha256(f"{parts.path}?{parts.query}".encode()).hexdigest()[:6]
        name = f"webhook {digest} at {parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        super().__init__(name, Selection(settings.filters.by_url.get(url, settings.filters.webhook)))
        self._settings = settings
        self._transport = Poster(endpoint, name, settings.webhook_timeout_seconds)

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        # What cannot be encoded fails here, and does not hold up what is behind it.
        json.dumps(self._body(diagnosis), allow_nan=False)
        # Whoever acts on a webhook is not to be woken by a revision whose successor is already here.
        self._unsent[diagnosis.id] = diagnosis

    async def _send(self, batch: list[Diagnosis]) -> None:
        (diagnosis,) = batch
        headers = self._settings.webhook_headers | {"Idempotency-Key": quote(f"{diagnosis.id}-{diagnosis.revision}")}
        await self._transport.request("POST", _FINAL, json=self._body(diagnosis), headers=headers)

    async def probe(self) -> None:
        """Any POST might set something off, so it only shows that a server is there."""
        await self._transport.request("OPTIONS")

    def _body(self, diagnosis: Diagnosis) -> dict[str, object]:
        return {**msgspec.to_builtins(diagnosis), **web_links_of(diagnosis, self._settings)}
