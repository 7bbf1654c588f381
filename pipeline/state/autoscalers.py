"""What the autoscalers are doing: when they asked for machines, which have not joined, and their groups' limits."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pipeline.model.dictionaries import remember
from pipeline.model.observations import Excerpt
from pipeline.model.records import AutoscalerStatus, NodeGroup
from pipeline.parse.reporters.autoscalers import CLUSTER_AUTOSCALER, MachineAwaited
from pipeline.state.intervals import Intervals

_MOST_REQUESTERS, _MOST_GROUPS = 500, 5
_MOST_MACHINES = 500


class Autoscalers(Struct, omit_defaults=True):
    # When machines were asked for, by AUTOSCALER/NAMESPACE/GROUP. A tenant's event counts for its namespace alone.
    requests: dict[str, Intervals] = {}
    # By the NodeClaim's name.
    awaited: dict[str, tuple[MachineAwaited, Excerpt]] = {}
    # cluster-autoscaler's own list, and where it was read.
    groups: list[NodeGroup] = []
    source: str = ""

    def note_request(self, autoscaler: str, groups: Sequence[str], time: float, only_for: str | None = None) -> None:
        for key in (f"{autoscaler}/{only_for or ''}/{group}" for group in groups[:_MOST_GROUPS] or [""]):
            remember(self.requests, key, times := self.requests.get(key) or Intervals(), _MOST_REQUESTERS)
            times.add(time)

    def note_machine(self, machine: MachineAwaited, excerpt: Excerpt) -> None:
        if machine.since is None:
            self.awaited.pop(machine.name, None)
        else:
            remember(self.awaited, machine.name, (machine, excerpt), _MOST_MACHINES)

    def note_status(self, status: AutoscalerStatus) -> None:
        self.groups, self.source = status.groups, status.source
        for group in status.groups:
            if group.awaits_nodes_since:
                self.note_request(CLUSTER_AUTOSCALER, [group.name], group.awaits_nodes_since)

    def grown_groups(self, autoscaler: str, start: float, end: float, namespace: str | None = None) -> list[str]:
        """The groups for which it asked for machines in that time. One whose name is not known is empty."""
        prefixes = f"{autoscaler}//", f"{autoscaler}/{namespace}/"
        found = (
            key for key, times in self.requests.items() if key.startswith(prefixes) and times.any_within(start, end)
        )
        return [key.split("/", 2)[2] for key in found]

    def machines(self) -> Iterator[tuple[MachineAwaited, Excerpt]]:
        """Those that were asked for, and are not nodes yet."""
        yield from self.awaited.values()
        for group in self.groups:
            if since := group.awaits_nodes_since:
                text = f"The node group {group.name} has fewer nodes than it was set to"
                machine = MachineAwaited(CLUSTER_AUTOSCALER, group.name, (group.name,), since)
                yield machine, Excerpt(since, self.source, None, text)

    def forget_before(self, time: float) -> None:
        self.requests = {key: times for key, times in self.requests.items() if (times.latest or 0.0) >= time}
        self.awaited = {name: known for name, known in self.awaited.items() if known[1].time >= time}
        for times in self.requests.values():
            times.forget_before(time)
