"""Follows a cluster's nodes, and groups those that are away into outages."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from math import inf

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.records import NodeOutage
from pipeline.model.times import MINUTE
from pipeline.parse.fields import Json
from pipeline.placement.objects.nodes import CandidateNode, read_node
from pipeline.placement.objects.quantities import BadQuantity
from pipeline.placement.outages.absence import Absence, read_absence
from pipeline.placement.outages.memory import RememberedNode
from pipeline.placement.pools.history import NodeHistory, NodePast
from pipeline.placement.pools.labels import ZONE_LABELS, pool_of, zone_of

# Nodes that go away within this time of each other, for one cause, are one outage.
_ONE_OUTAGE = 10 * MINUTE
_ONE_COMMAND = 15.0
# Nodes are deleted all day, so a deleted node counts as absent only for this long, unless pods wait for it.
_MISSED_FOR = 10 * MINUTE
# An upgrade adds a node up to this long before it drains the one that it replaces.
_SURGE = 30 * MINUTE
# A node that was deleted during a longer absence of the collector may have been scaled down, with no sign left of that.
_SHORTEST_SCALE_DOWN = 2 * MINUTE
_MOST_REMOVED = 5_000
_MOST_OUTAGES = 20
_MOST_NAMES = 20


class AbsentNodes:
    def __init__(self, key: str, members: list[tuple[CandidateNode, Absence]]) -> None:
        self.key = key
        self.nodes = [node for node, _ in members]
        self.absences = [absence for _, absence in members]
        self.cause = Counter(absence.cause for absence in self.absences).most_common(1)[0][0]
        self.since = min((absence.since for absence in self.absences if absence.since), default=None)
        self.down_nodes = [node.name for node, absence in members if absence.is_down]
        self.former_workloads = {key for absence in self.absences for key in absence.former_workloads}


class NodeTracker:
    def __init__(self, history: NodeHistory | None = None) -> None:
        # The nodes, including those that were removed lately.
        self._nodes: dict[str, CandidateNode] = {}
        self._absences: dict[str, Absence] = {}
        self._removed_at: dict[str, float] = {}
        self._outage_of: dict[str, str] = {}
        self.history = history or NodeHistory()
        # When each removed node had been created.
        self._created_at: dict[str, float] = {}
        # The version rises whenever the outages may have changed.
        self.version = 0
        # For the nodes that an earlier run saw in service, until the first list: when it last saw them.
        self._last_seen: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, item: Json, now: float | None = None) -> None:
        """`now` is the time of a change that was seen to happen."""
        with suppress(BadQuantity):
            self.history.see(node := read_node(item), item, now)
            self.add_read(node, item, now)

    def add_read(self, node: CandidateNode, item: Json, now: float | None = None) -> None:
        name, absence, before = node.name, read_absence(item), self._absences.get(node.name)
        if self._removed_at.pop(name, None) or absence is None:
            self._outage_of.pop(name, None)
        elif before:
            # A machine that is being removed stops answering before its node is deleted.
            absence = before if before.is_scaled_down and absence.is_down else absence
            absence = absence._replace(since=before.since or absence.since)
        if absence:
            self._absences[name] = absence._replace(since=absence.since or (None if before else now))
        else:
            self._absences.pop(name, None)
        is_news = before != self._absences.get(name) or name not in self._nodes
        self.version += is_news and bool(before or self._absences)
        self._nodes[name] = node

    def remove(self, name: str, now: float) -> None:
        if name in self._nodes and name not in self._removed_at:
            before = self._absences.get(name)
            removed = Absence("removed", (before and before.since) or now, "was deleted")
            if before and before.cause == "drained":
                removed = removed._replace(is_planned=True, is_scaled_down=before.is_scaled_down)
            self._absences[name], self._removed_at[name] = removed, now
            self._created_at[name] = self.history.nodes[name].created if name in self.history.nodes else 0.0
            self.history.remove(name, now)
            self.version += 1

    def note(self, node: CandidateNode, absence: Absence) -> None:
        self._absences.setdefault(node.name, absence)

    def add_removed(self, node: CandidateNode, absence: Absence) -> None:
        """A node that is known only from the events of its removal. Only a later node can have replaced it."""
        self._nodes[node.name], self._absences[node.name] = node, absence
        self._removed_at[node.name] = self._created_at[node.name] = absence.since or 0.0

    def keep_only(self, names: Container[str], now: float) -> None:
        last_seen, self._last_seen = self._last_seen, {}
        for name in [name for name in self._nodes if name not in names]:
            if now - (seen := last_seen.get(name, now)) <= _SHORTEST_SCALE_DOWN:
                self.remove(name, seen)
            else:
                del self._nodes[name], self.history.nodes[name]

    def remembered(self) -> Iterator[RememberedNode]:
        for name, node in self._nodes.items():
            past = self.history.nodes.get(name) or NodePast(node, self._created_at.get(name, 0.0))
            away = self._absences.get(name), self._outage_of.get(name), self._removed_at.get(name)
            changes = list(past.added_taints.items()), past.lost_labels, past.lost_devices
            yield RememberedNode(node, past.created, *away, *changes)

    def recall(self, nodes: Iterable[RememberedNode], time: float) -> None:
        """Takes up the nodes as an earlier run knew them at that time."""
        for each in nodes:
            self._nodes[name := each.node.name] = each.node
            if each.absence:
                self._absences[name] = each.absence
            else:
                self._last_seen[name] = time
            if each.outage:
                self._outage_of[name] = each.outage
            if each.removed_at:
                self._removed_at[name], self._created_at[name] = each.removed_at, each.created
                self.history.deleted[name] = pool_of(each.node), each.removed_at
            else:
                changes = {"lost_labels": each.lost_labels, "lost_devices": each.lost_devices}
                past = NodePast(each.node, each.created, added_taints=dict(each.added_taints))
                self.history.nodes[name] = structs.replace(past, **changes)

    def forget_removed(self, now: float, awaited: Container[str]) -> None:
        """`awaited` are the keys of the outages that pods wait for."""
        for name, time in list(self._removed_at.items()):
            is_missed = now - time < _MISSED_FOR or self._outage_of.get(name) in awaited
            if not is_missed or len(self._removed_at) > _MOST_REMOVED:
                del self._removed_at[name], self._created_at[name], self._nodes[name], self._absences[name]
                self._outage_of.pop(name, None)
                self.version += 1

    def outages(self) -> list[AbsentNodes]:
        """The outages, latest first. A node stays in its outage if its cause changes, as from not ready to removed."""
        members: dict[str, list[tuple[CandidateNode, Absence]]] = {}
        # For each sort of absence, the outage that a node was last put in, and that node's time.
        latest: dict[str, tuple[str, float]] = {}
        for name, absence in self._missed():
            # Joining nodes are kept apart, so that the replacements of lost nodes do not count as lost.
            sort, since = "joining" if absence.is_joining else absence.cause, absence.since or 0.0
            # Each pool is drained for a reason of its own, unless one command cordoned several.
            place = f"{sort} {pool_of(self._nodes[name])}" if sort == "drained" else sort
            if name not in self._outage_of:
                # New nodes that never get ready lack the same thing, whenever they came.
                near = (
                    (latest.get(place), inf if absence.is_joining else _ONE_OUTAGE),
                    (latest.get(sort), _ONE_COMMAND),
                )
                keys = (last[0] for last, reach in near if last and since - last[1] <= reach)
                self._outage_of[name] = next(keys, f"{sort}@{since:.0f}")
            key = self._outage_of[name]
            latest[sort] = latest[place] = key, since
            members.setdefault(key, []).append((self._nodes[name], absence))
        return [AbsentNodes(key, members[key]) for key in reversed(members)][:_MOST_OUTAGES]

    def _missed(self) -> Iterator[tuple[str, Absence]]:
        """The absent nodes, oldest first, without those that an autoscaler removed or that a new node has replaced."""
        in_service = (past for name, past in self.history.nodes.items() if name not in self._absences)
        spares = grouped((_place_of(past.node), past.created) for past in in_service) if self._removed_at else {}
        for name, absence in sorted(self._absences.items(), key=lambda item: (item[1].since or 0.0, item[0])):
            # A Fargate node is made for one pod, and goes with it.
            if absence.is_scaled_down or self._nodes[name].labels.get("eks.amazonaws.com/compute-type") == "fargate":
                continue
            if absence.cause == "removed":
                earliest = max((absence.since or 0.0) - _SURGE * absence.is_planned, self._created_at[name] + 5)
                created = spares.get(_place_of(self._nodes[name]), [])
                if successor := min((time for time in created if time >= earliest), default=None):
                    created.remove(successor)
                    continue
            yield name, absence

    def describe(self, outage: AbsentNodes) -> NodeOutage:
        zones = Counter(filter(None, map(zone_of, outage.nodes)))
        all_zones = Counter(map(zone_of, self._nodes.values()))
        # The scope is the shared label that the fewest other nodes have, since it describes these nodes best.
        scope = min(self._shared_labels(outage.nodes), key=lambda label: label[1], default=None)
        return NodeOutage(
            key=outage.key,
            cause=outage.cause,
            since=outage.since,
            node_count=len(outage.nodes),
            nodes=[node.name for node in outage.nodes[:_MOST_NAMES]],
            scope=scope[0] if scope else None,
            is_whole_scope=scope is not None and scope[1] == len(outage.nodes),
            zones=dict(zones.most_common(_MOST_NAMES)),
            whole_zones=sorted(zone for zone, count in zones.items() if count == all_zones[zone])[:_MOST_NAMES],
            are_joining=all(absence.is_joining for absence in outage.absences),
            is_planned=all(absence.is_planned for absence in outage.absences),
            detail=f"Node {outage.nodes[0].name} {outage.absences[0].detail}",
        )

    def _shared_labels(self, nodes: list[CandidateNode]) -> Iterable[tuple[str, int]]:
        """Each zone or pool that all of the nodes are in, with its number of nodes."""
        for key in (*ZONE_LABELS, pool_of(nodes[0]).partition("=")[0]):
            if (value := nodes[0].labels.get(key)) and all(node.labels.get(key) == value for node in nodes):
                yield f"{key}={value}", sum(node.labels.get(key) == value for node in self._nodes.values())


def _place_of(node: CandidateNode) -> tuple[str, str | None]:
    return pool_of(node), zone_of(node)
