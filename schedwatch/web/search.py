"""The filter, for the page and the API alike. Every word of it has to occur."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from connectors.sinks.alerts import alert_labels, alert_name, workload_name
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.text import shorten
from pipeline.model.workloads import workload_of
from schedwatch.views import wording
from schedwatch.views.incidents import Incident
from schedwatch.web.board import Board, ClusterStatus, Overview

_MOST_WORDS = 20
_LONGEST_QUERY = 2000
# Labels are often pasted as Alertmanager shows them: {alertname="X", cluster="y"}.
_QUOTES = re.compile("[\"'`]")
# An incident lists its pods and nodes by name, and has no label for each.
_NAMED = re.compile(r"(?<![\w./-])(?:pod|node)=")
_WORD = re.compile(r"[^\s,{}]+")
# These name every member. A member is to be found by its own cluster's name alone.
_FACTS_NOT_SEARCHED = ("clusters", "firing_clusters", "members", "member_traces")
_MOST_MATCHES, _LONGEST_MATCH = 5, 120


@dataclass
class Found:
    clusters: list[ClusterStatus]
    incidents: list[Incident]


class _Word:
    def __init__(self, word: str) -> None:
        self._word = word
        # A pair is matched whole, so that region=eu does not find region=eu-west.
        ending = "" if word.endswith(("=", "*")) else r"(?![\w-]|\.\w)"
        self._pair = re.compile(rf"(?<![\w.-]){re.escape(word.rstrip('*'))}{ending}") if "=" in word else None
        # A diagnosis names only a few of its pods, so any other is found by the name of its workload.
        namespace, _, pod = word.rpartition("/")
        workload = workload_of(None, pod)
        is_generated = workload.name != pod and not self._pair
        self._as_pod = None
        if is_generated:
            self._as_pod = f"\n{namespace}/{workload.name}\n" if namespace else f"\nworkload={workload.name}\n"

    def is_in(self, text: str) -> bool:
        if self._pair:
            return self._word.rstrip("*") in text and self._pair.search(text) is not None
        return self._word in text or (self._as_pod is not None and self._as_pod in text)


class Search:
    def __init__(self, board: Board) -> None:
        self._board = board
        # By id, the text of each diagnosis as it stood at the last search.
        self._texts: dict[str, tuple[Diagnosis, str]] = {}
        self._searched: Overview | None = None
        self._about: dict[str, str] = {}

    def matches(self, query: str, incident: Incident) -> list[str]:
        """What the query found in the incident, where its card does not show that."""
        root, found = incident.root, dict[str, None]()
        on_the_card = f"{root.cluster} {wording.name(root)} {wording.title(root)} {root.summary}".lower()
        for word in (word for word in _words(query) if not word.is_in(on_the_card)):
            named = (name for each in incident.diagnoses for name in _workloads(each))
            lines = (line for each in incident.diagnoses for line in _describe(each).splitlines())
            workloads = (name for name in named if word.is_in("\n".join(["", *_workload_lines(name), ""]).lower()))
            found |= dict.fromkeys(list(islice(workloads, _MOST_MATCHES)) or islice(filter(word.is_in, lines), 1))
        return [shorten(each, _LONGEST_MATCH) for each in islice(found, _MOST_MATCHES)]

    def find(self, query: str, overview: Overview | None = None) -> Found:
        """A cluster is found by its own name, labels and version, or by an open incident that is found."""
        words, overview = _words(query), overview or self._board.overview()
        clusters, incidents, above = overview.clusters, overview.incidents, overview.fleet_incidents_by_member
        if not words:
            return Found(clusters, incidents)
        if overview is not self._searched:
            self._update_texts(incidents)
            self._searched, self._about = overview, {cluster.name: _describe_cluster(cluster) for cluster in clusters}
        about = self._about

        def is_found(cluster: str, diagnoses: list[Diagnosis]) -> bool:
            texts = [about.get(cluster) or cluster.lower(), *(self._texts[each.id][1] for each in diagnoses)]
            return all(any(map(word.is_in, texts)) for word in words)

        found = {each.root.id for each in incidents if is_found(each.root.cluster or "", each.diagnoses)}
        # A fleet incident is found through any member. If it is found only for itself, all its members are.
        through_members = {above[id_].root.id for id_ in found if id_ in above}
        for_themselves = found - through_members
        found |= {id_ for id_, fleet in above.items() if fleet.root.id in for_themselves}
        found |= through_members
        chosen = [each for each in incidents if each.root.id in found]
        affected = {each.root.cluster for each in chosen if each.needs_attention}
        return Found([each for each in clusters if each.name in affected or is_found(each.name, [])], chosen)

    def _update_texts(self, incidents: list[Incident]) -> None:
        known, self._texts = self._texts, {}
        for diagnosis in (diagnosis for incident in incidents for diagnosis in incident.diagnoses):
            before = known.get(diagnosis.id)
            is_current = before is not None and before[0] is diagnosis
            self._texts[diagnosis.id] = before if before and is_current else (diagnosis, _describe(diagnosis))


def _words(query: str) -> list[_Word]:
    return list(
        map(_Word, _WORD.findall(_NAMED.sub("", _QUOTES.sub("", query[:_LONGEST_QUERY].lower())))[:_MOST_WORDS])
    )


def _workloads(diagnosis: Diagnosis) -> list[str]:
    """All that wait for it, as NAMESPACE/NAME."""
    own = [wording.subject(diagnosis)] if workload_name(diagnosis) else []
    named = (*own, *diagnosis.facts.get("workloads", ()), *(wait.workload for wait in diagnosis.waits))
    return list(dict.fromkeys(named))


def _workload_lines(key: str) -> tuple[str, str, str]:
    namespace, _, name = key.rpartition("/")
    return key, f"namespace={namespace}", f"workload={name}"


def _describe_cluster(cluster: ClusterStatus) -> str:
    lines = [f"cluster={cluster.name}", cluster.health, cluster.scheduler_version or "", *_pairs(cluster.labels)]
    return "\n".join(lines).lower()


def _describe(diagnosis: Diagnosis) -> str:
    """All that its card, its alert and its facts say. Each label has a line to itself."""
    facts = [value for name, value in diagnosis.facts.items() if name not in _FACTS_NOT_SEARCHED]
    names = [f"id={diagnosis.id}", f"trace_id={diagnosis.trace_id}", alert_name(diagnosis)]
    names += dict.fromkeys(line for key in _workloads(diagnosis) for line in _workload_lines(key))
    labels = [*_pairs(alert_labels(diagnosis)), *_pairs(diagnosis.labels)]
    words = [wording.headline(diagnosis), wording.title(diagnosis), wording.state(diagnosis), diagnosis.summary]
    lines = [*names, *labels, *words, *_strings_in(facts), ""]
    return "\n".join(lines).lower()


def _pairs(labels: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in labels.items()]


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
