"""A replica whose effective configuration differs from its peers', so that a failover changes where pods go."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from pipeline.kinds.scheduler_config.compare import effective_config, names_in_map
from pipeline.model.observations import Excerpt
from pipeline.state.cluster import ClusterState

# Each replica may well have its own.
_OWN_SETTINGS = ("apiVersion", "clientConnection.kubeconfig", "healthzBindAddress", "metricsBindAddress")


class Start(Struct):
    """What the latest start of a replica said that it runs with."""

    source: str
    time: float
    in_use: dict[str, str] = {}
    evidence: list[Excerpt] = []


class Drift(NamedTuple):
    odd: Start
    peer: Start
    # Each setting as the odd one has it, and as its peer has it.
    differences: list[tuple[str, str]]
    # Both were seen running at once.
    is_proven: bool

    @property
    def since(self) -> float:
        return max(self.odd.time, self.peer.time)


def find_drift(starts: list[Start], cluster: ClusterState) -> Drift | None:
    """`starts` are those of one scheduler, oldest first. The odd one is of the minority, or else the newer."""
    stated = [start for start in starts if _settings(start) and cluster.replica(start.source).role != "exited"]
    if len({_settings(start) for start in stated}) < 2:
        return None
    newest = stated[-1]
    proofs = {start.source: _runs_beside(start, newest, cluster) for start in stated}
    # Live, a standby's silence goes on after its node is gone; saved logs were taken from replicas that exist.
    standbys = {start.source for start in stated if cluster.replica(start.source).role == "standby"}
    running = [start for start in stated if proofs[start.source] or cluster.ends_while(start.source in standbys)]
    shares = Counter(map(_settings, running))
    if len(shares) < 2:
        return None
    peer = max(running, key=lambda start: shares[_settings(start)])
    odd = next(start for start in reversed(running) if _settings(start) != _settings(peer))
    own, usual = dict(_settings(odd)), dict(_settings(peer))
    names = [name for name in sorted(own.keys() | usual.keys()) if own.get(name) != usual.get(name)]
    differences = [(_stated(name, own), _stated(name, usual)) for name in names]
    return Drift(odd, peer, differences, proofs[odd.source] and proofs[peer.source])


def _runs_beside(start: Start, newest: Start, cluster: ClusterState) -> bool:
    """Otherwise it may be an earlier run of the same replica, killed without a word."""
    replica = cluster.replica(start.source)
    if start is newest or replica.heard > newest.time:
        return True
    activity = cluster.activity(replica.actor)
    leaders = [other for other in cluster.replicas.values() if other.actor == replica.actor and other.role == "leader"]
    is_last_leader = bool(leaders) and max(leaders, key=lambda leader: leader.elected.latest or 0.0) is replica
    return is_last_leader and activity.work.first_after(newest.time + activity.lease_duration) is not None


def _stated(name: str, settings: dict[str, str]) -> str:
    return f"no {name}" if name not in settings else f"{name}={settings[name]}" if settings[name] else name


def _settings(start: Start) -> frozenset[tuple[str, str]]:
    in_use = start.in_use
    return _settings_in(in_use.get("document"), in_use.get("predicates", "") + " " + in_use.get("priorities", ""))


@lru_cache(maxsize=256)
def _settings_in(document: str | None, policy: str) -> frozenset[tuple[str, str]]:
    if document is None:
        return frozenset((name, "") for name in names_in_map(policy))
    return frozenset(leaf for leaf in _leaves(effective_config(document), "") if leaf[0] not in _OWN_SETTINGS)


def _leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            names = (inner.get(key) for key in ("name", "schedulerName", "urlPrefix") if isinstance(inner, dict))
            yield from _leaves(inner, f"{path}[{next(filter(None, names), index)}]")
    elif path.endswith(("].name", "].schedulerName")):
        yield path.rpartition(".")[0], ""
    else:
        yield path, str(value)
