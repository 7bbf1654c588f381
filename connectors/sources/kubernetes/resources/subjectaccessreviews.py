"""Asks the API server about each right that a log says was denied. A SubjectAccessReview changes nothing."""

import asyncio
from collections.abc import Iterator, Sequence

from msgspec import structs

from connectors.sources.kubernetes.errors import ApiError, DeniedError
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resource import Resource, Use
from pipeline.model.observations import Denied, Right
from pipeline.model.records import AccessReview, LogText, Part
from pipeline.model.times import MINUTE
from pipeline.parse.fields import mapping
from pipeline.parse.scan import ScannedLog

_USE = Use("confirming a scheduler's denials", verbs=("create",), setting="access_reviews")
RESOURCE = Resource("SubjectAccessReview", "/apis/authorization.k8s.io/v1/subjectaccessreviews", (_USE,))

# The delay outlasts a race at the API server's start, so a "no" means that the right is really missing.
_DELAY_SECONDS = 6.0
_REPEAT_SECONDS = 30.0
# A review says nothing about a denial that is older than this.
_OLDEST_SECONDS = 2 * MINUTE
_PAUSE_WHEN_FORBIDDEN = 10 * MINUTE
_MOST_QUESTIONS = 64
_MOST_LINES = 200

_UsersRight = tuple[str, Right]


class AccessReviews:
    """Without the right to create reviews, nothing is sent, and diagnoses rest on the log alone."""

    def __init__(self, cluster: ClusterAccess) -> None:
        self._cluster = cluster
        self._due: dict[_UsersRight, float] = {}
        self._asked: dict[_UsersRight, float] = {}
        self._forbidden_until = 0.0

    @property
    def is_settled(self) -> bool:
        """Whether every right has been asked about once. `diagnose --live` waits for this."""
        return self._due.keys() <= self._asked.keys()

    def see(self, parts: Sequence[Part]) -> None:
        now = self._cluster.client.now()
        for part in parts if now >= self._forbidden_until else ():
            if isinstance(part, LogText) and " cannot " in part.text:
                for question, time in _denials(part):
                    if now - time < _OLDEST_SECONDS and len(self._due) < _MOST_QUESTIONS:
                        soonest = self._asked.get(question, 0.0) + _REPEAT_SECONDS
                        self._due.setdefault(question, max(min(time, now) + _DELAY_SECONDS, soonest))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            now = self._cluster.client.now()
            self._asked = {question: at for question, at in self._asked.items() if now - at <= _REPEAT_SECONDS}
            for question in [question for question, due in self._due.items() if due <= now]:
                try:
                    await self._ask(*question)
                except ApiError as error:
                    if isinstance(error, DeniedError):
                        self._forbidden_until = now + _PAUSE_WHEN_FORBIDDEN
                    # The denials that go on will raise the questions again.
                    self._due.clear()
                    break
                self._asked[question] = now
                del self._due[question]

    async def _ask(self, user: str, right: Right) -> None:
        client, groups = self._cluster.client, _groups_of(user)
        resource, _, subresource = right.resource.partition("/")
        attributes = structs.asdict(right) | {"resource": resource, "subresource": subresource}
        spec = {"user": user, "groups": groups or ["system:authenticated"], "resourceAttributes": attributes}
        body = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        allowed = mapping(await client.post(RESOURCE.path, body), "status").get("allowed") is True
        # A user could have the right through a group that we do not know of, so only a "yes" is certain.
        if allowed or groups:
            review = AccessReview(
                source="subjectaccessreviews",
                namespace=right.namespace or None,
                name=right.name or None,
                time=client.now(),
                user=user,
                verb=right.verb,
                group=right.group,
                resource=right.resource,
                allowed=allowed,
            )
            self._cluster.feeds.outbox.add(None, [review])


def _denials(log: LogText) -> Iterator[tuple[_UsersRight, float]]:
    lines = [line + "\n" for line in log.text.split("\n") if " cannot " in line][-_MOST_LINES:]
    scanned = ScannedLog(structs.replace(log, text="".join(lines), lines=None))
    for observation, excerpt in scanned.observations([]):
        if isinstance(observation, Denied) and observation.user:
            yield (observation.user, observation.right), excerpt.time


def _groups_of(user: str) -> list[str] | None:
    """The user's groups, if they follow from its name. A log does not name them."""
    if user.startswith("system:serviceaccount:"):
        return ["system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}", "system:authenticated"]
    return {"system:kube-scheduler": ["system:authenticated"], "system:anonymous": ["system:unauthenticated"]}.get(user)
