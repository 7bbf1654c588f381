"""Posts each revision of a diagnosis to a URL, as the JSON object that `--format json` prints, and its links."""

import hashlib
import json
from urllib.parse import quote, urlsplit

import msgspec

from connectors.errors import UsageError
from connectors.sinks.links import web_links_of
from connectors.sinks.posting import Poster
from connectors.sinks.revisions import RevisionSink
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis


class WebhookSink(RevisionSink):
    batch_size = 1

    def __init__(self, url: str, settings: SinkSettings) -> None:
        super().__init__()
        parts = urlsplit(url)
        if "@" in parts.netloc and "authorization" in map(str.lower, settings.webhook_headers):
            raise UsageError("a webhook takes credentials in its URL or an Authorization header, not both")
        # The path of a webhook is often its secret, so a digest tells two on one host apart.
        digest = hashlib.sha256(f"{parts.path}?{parts.query}".encode()).hexdigest()[:6]
        self.name = f"webhook {digest} at {parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._settings = settings
        self._poster = Poster(url, self.name, settings.webhook_timeout_seconds)

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        # What cannot be encoded fails here, and does not hold up what is behind it.
        json.dumps(self._body(diagnosis), allow_nan=False)
        # Whoever acts on a webhook is not to be woken by a revision whose successor is already here.
        self.unsent[diagnosis.id] = diagnosis

    async def send(self, batch: list[Diagnosis], now: float) -> None:
        (diagnosis,) = batch
        headers = self._settings.webhook_headers | {"Idempotency-Key": quote(f"{diagnosis.id}-{diagnosis.revision}")}
        await self._poster.post(self._body(diagnosis), headers)

    async def probe(self) -> None:
        """Any POST might set something off, so it only shows that a server is there."""
        await self._poster.request("OPTIONS")

    async def close(self) -> None:
        await self._poster.close()

    def _body(self, diagnosis: Diagnosis) -> dict[str, object]:
        return {**msgspec.to_builtins(diagnosis), **web_links_of(diagnosis, self._settings)}
