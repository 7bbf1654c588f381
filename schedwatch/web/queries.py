"""Narrowing the board down, for the page and the API alike. Every word of a filter has to occur."""

from schedwatch.views import wording
from schedwatch.views.incidents import Incident
from schedwatch.web.board import Board, ClusterStatus

_MOST_WORDS = 10


def clusters_of(incident: Incident) -> list[str]:
    root = incident.root
    return [root.cluster] if root.cluster else root.facts.get("clusters", [])


def narrow(board: Board, query: str) -> tuple[list[ClusterStatus], list[Incident]]:
    """A cluster is found by its own name, labels and version, or by an open incident that is found."""
    words = query.lower().split()[:_MOST_WORDS]
    clusters, incidents = board.clusters(), board.incidents()
    if not words:
        return clusters, incidents
    about = {cluster.name: _describe_cluster(cluster) for cluster in clusters}

    def is_found(cluster: str, text: str = "") -> bool:
        text = f"{about.get(cluster, cluster)} {text}".lower()
        return all(word in text for word in words)

    found = [
        (each, [name for name in clusters_of(each) if is_found(name, text)])
        for each in incidents
        for text in [_describe_incident(each)]
    ]
    affected = {name for incident, names in found if incident.needs_attention for name in names}
    return (
        [cluster for cluster in clusters if cluster.name in affected or is_found(cluster.name)],
        [incident for incident, names in found if names],
    )


def _describe_cluster(cluster: ClusterStatus) -> str:
    labels = (f"{key}={value}" for key, value in cluster.labels.items())
    return " ".join([cluster.name, cluster.health, cluster.scheduler_version or "", *labels])


def _describe_incident(incident: Incident) -> str:
    labels = (f"{key}={value}" for key, value in incident.root.labels.items())
    return " ".join([*map(wording.title, incident.diagnoses), *labels])
