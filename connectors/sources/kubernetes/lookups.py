"""Looks up the objects that no event tells of: a controller that was refused pods, or a pod's ResourceClaim."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from connectors.sources.kubernetes.errors import ApiError, NotFoundError
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resource import LOOKUPS
from connectors.sources.kubernetes.resources import BY_KIND, BY_USE
from connectors.sources.live.positions import EventsPosition
from pipeline.model.records import Claim, Condition, Event, Part, Pod, WorkloadStatus
from pipeline.model.times import MINUTE
from pipeline.parse.fields import Json
from pipeline.parse.objects import read_object

_KINDS = {resource.kind for resource in BY_USE[LOOKUPS]}
# By the end of this delay most refusals are over, and a controller has set its condition.
_DELAY_SECONDS = 5.0
_REPEAT_SECONDS = 15.0
_GIVE_UP_AFTER = 45 * MINUTE
_PAUSE_WHEN_FORBIDDEN = 10 * MINUTE
_MOST_QUESTIONS = 100

logger = logging.getLogger(__name__)


class _ObjectName(NamedTuple):
    kind: str
    namespace: str
    name: str


@dataclass
class _Question:
    due: float
    until: float
    was_asked: bool = False
    # The pod that waits for the object, if the object is a ResourceClaim.
    pod: str | None = None


class Lookups:
    def __init__(self, cluster: ClusterAccess) -> None:
        self._cluster = cluster
        self._feed = cluster.feeds.add("refused workloads and resource claims", None)
        self._feed.caught_up()
        self._questions: dict[_ObjectName, _Question] = {}
        self._forbidden_until: dict[str, float] = {}

    @property
    def is_settled(self) -> bool:
        """Whether each object has been looked up once. `diagnose --live` waits for this."""
        return all(question.was_asked for question in self._questions.values())

    def see(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if isinstance(part, Event) and part.reason == "FailedCreate" and part.kind in _KINDS:
                self._add(_ObjectName(part.kind or "", part.namespace or "", part.name or ""), part.time)
            elif isinstance(part, Pod) and part.state == "waiting":
                for claim in part.resource_claims:
                    self._add(_ObjectName("ResourceClaim", part.namespace or "", claim), part.time, part.ref.key)
            elif isinstance(part, Pod) and self._questions:
                self._questions = {each: asked for each, asked in self._questions.items() if asked.pod != part.ref.key}

    def _add(self, about: _ObjectName, since: float, pod: str | None = None) -> None:
        now = self._cluster.client.now()
        if known := self._questions.get(about):
            known.until = now + _GIVE_UP_AFTER
        elif len(self._questions) < _MOST_QUESTIONS and now >= self._forbidden_until.get(about.kind, 0.0):
            due = min(since, now) + _DELAY_SECONDS
            self._questions[about] = _Question(due, now + _GIVE_UP_AFTER, pod=pod)
            # An old event must not alert before it is known whether its workload still exists.
            if due < now:
                self._feed.fell_behind()

    async def run(self) -> None:
        if any(isinstance(each, EventsPosition) for each in self._cluster.feeds.saved.values()):
            await self._recall()
        while True:
            await asyncio.sleep(0.5)
            now = self._cluster.client.now()
            for about, question in [each for each in self._questions.items() if each[1].due <= now]:
                goes_on = now >= self._forbidden_until.get(about.kind, 0.0) and await self._ask(about, question)
                question.was_asked, question.due = True, now + _REPEAT_SECONDS
                if not goes_on or now > question.until:
                    self._questions.pop(about, None)
            if all(question.was_asked or question.due > now for question in self._questions.values()):
                self._feed.caught_up()

    async def _recall(self) -> None:
        """An earlier run's questions are lost, and its events are not read again."""
        with suppress(ApiError):
            async for item in self._cluster.client.items("/api/v1/events", fieldSelector="reason=FailedCreate"):
                self.see(list(read_object(item, "events")))

    async def _ask(self, about: _ObjectName, question: _Question) -> bool:
        """Says whether to ask again."""
        client, resource = self._cluster.client, BY_KIND[about.kind]
        try:
            item = await resource.find(client, about.namespace, about.name)
        except NotFoundError:
            return False
        except ApiError as error:
            if error.status == 403:
                if not self._forbidden_until:
                    message = "%s: may not list %s, so it goes without %s"
                    logger.warning(message, self._cluster.feeds.cluster, resource.plural, LOOKUPS.purpose)
                self._forbidden_until[about.kind] = client.now() + _PAUSE_WHEN_FORBIDDEN
            return error.status != 403
        answer = _answer(about, item, client.now())
        is_missing_claim = isinstance(answer, Claim) and answer.state == "gone"
        if answer and not (is_missing_claim and question.was_asked):
            self._cluster.feeds.outbox.add(None, [answer])
        return answer is None or is_missing_claim


def _answer(about: _ObjectName, item: Json | None, now: float) -> Claim | Condition | None:
    """The part that ends a question, or None while the controller's pods may still be refused."""
    where: Json = {"source": BY_KIND[about.kind].plural, "namespace": about.namespace, "name": about.name, "time": now}
    if about.kind == "ResourceClaim":
        return Claim(**where, kind="ResourceClaim", state="ready" if item else "gone")
    if item is None:
        return Condition(**where, kind=about.kind, state="gone")
    parts = list(read_object(item, where["source"]))
    states = {part.state for part in parts if isinstance(part, Condition)}
    has_all_pods = any(isinstance(part, WorkloadStatus) and part.has_all_pods for part in parts)
    is_over = "failing" not in states if about.kind == "ReplicaSet" else has_all_pods or "cleared" in states
    return Condition(**where, kind=about.kind, state="cleared") if is_over else None
