"""What a fix may change in a pod. What admission has put there is not in the template, and would come back."""

from pipeline.placement.near_miss import near_misses
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.requests import Container, largest_of
from pipeline.placement.snapshot import in_namespace
from pipeline.placement.workloads.replicas import Replicas


class Template:
    def __init__(self, replicas: Replicas) -> None:
        cluster = replicas.cluster
        # A pod as it comes out of admission, and the template as written, if that is at hand.
        self.made, self.written = replicas.current, replicas.written
        self.near_misses = near_misses(self.made.wishes, cluster.nodes.values())
        self.runtime = cluster.runtime_classes.get(self.made.wishes.runtime_class)
        ranges = in_namespace(cluster.limit_ranges, replicas.namespace)
        entries = [each for entries in ranges.values() for each in entries]
        # The least that a LimitRange lets a container request. A resource whose ratio it limits stays as it is.
        self.least = dict(largest_of(tuple(each.least.items()) for each in entries))
        self.fixed_resources = {name for each in entries for name in each.largest_ratio}
        # The workload's own pods, which no fix moves: their replacements would only wait in turn.
        self.own_pods = {pod.key for pod in replicas.running}
        # The nodes that may have had a label which the pod asks for.
        relabelled = (name for name, past in cluster.history.nodes.items() if past.lost_labels)
        self.former_hosts = {*(pod.node for pod in replicas.running), *relabelled}

    def has_container(self, container: Container) -> bool:
        written = self.written
        return written is None or any(each.name == container.name for each in written.wishes.demand.containers)

    def allows(self, edited: Waiting) -> bool:
        made, wishes = self.made.wishes, edited.wishes
        dropped = set(made.node_selector).difference(wishes.node_selector)
        if self.runtime and any(wanted.key in self.runtime.node_selector for wanted in dropped):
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
