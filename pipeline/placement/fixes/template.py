"""What a fix may change in a pod. What admission has put there is not in the template, and would come back."""

from dataclasses import dataclass

from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.requests import Container
from pipeline.placement.snapshot import Snapshot, in_namespace
from pipeline.placement.workloads.replicas import Replicas


@dataclass(frozen=True)
class Template:
    # A pod as it comes out of admission, and the template as written, if that is at hand.
    made: Waiting
    written: Waiting | None
    # The keys that the pod's RuntimeClass puts into its selector.
    runtime_keys: frozenset[str]
    # The least that a LimitRange lets a container request, and the resources whose ratio it limits, which stay as is.
    least: Amounts
    fixed_resources: frozenset[str]
    # The workload's own pods, which no fix moves: their replacements would only wait in turn.
    own_pods: frozenset[str]

    def has_container(self, container: Container) -> bool:
        return self.written is None or any(
            each.name == container.name for each in self.written.wishes.demand.containers
        )

    def allows(self, edited: Waiting) -> bool:
        made, wishes = self.made.wishes, edited.wishes
        dropped = set(made.node_selector).difference(wishes.node_selector)
        if any(wanted.key in self.runtime_keys for wanted in dropped):
            return False
        if self.written is None:
            return True
        written = self.written.wishes
        changed_spread = {each.topology_key for each in made.spread if each not in wishes.spread}
        changed_containers = set(made.demand.containers).difference(wishes.demand.containers)
        is_daemon = self.made.pod.belongs_to_node
        return (
            dropped <= set(written.node_selector)
            and changed_spread <= {each.topology_key for each in written.spread}
            and all(map(self.has_container, changed_containers))
            and (is_daemon or made.node_affinity in (wishes.node_affinity, written.node_affinity))
            and (wishes.affinity == made.affinity or len(written.affinity) == len(made.affinity))
            and (
                edited.pod.anti_affinity == self.made.pod.anti_affinity
                or len(self.written.pod.anti_affinity) == len(self.made.pod.anti_affinity)
            )
        )


def template_of(cluster: Snapshot, replicas: Replicas) -> Template:
    made = replicas.current
    runtime = cluster.policies.runtime_classes.get(made.wishes.runtime_class)
    entries = [
        each for entries in in_namespace(cluster.policies.limit_ranges, replicas.namespace).values() for each in entries
    ]
    least: Amounts = {}
    for name, amount in (pair for each in entries for pair in each.least.items()):
        least[name] = max(least.get(name, 0), amount)
    return Template(
        made=made,
        written=replicas.written,
        runtime_keys=frozenset(runtime.node_selector if runtime else ()),
        least=least,
        fixed_resources=frozenset(name for each in entries for name in each.largest_ratio),
        own_pods=frozenset(pod.key for pod in replicas.running),
    )
