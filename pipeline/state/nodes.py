"""The little that is kept about nodes: their taints on a small cluster, and who may wait for those that are away."""

from collections import Counter

from msgspec import Struct, structs

from pipeline.model.dictionaries import remember
from pipeline.model.observations import Reason, Verdict
from pipeline.model.records import Node, NodeOutages, OutageCheck
from pipeline.model.workloads import Workload
from pipeline.parse.verdicts import cause_of, closest_to_fitting

MOST_NODES = 100
_UNNAMED_TAINT = ("untolerated taint(s)", "had taints that")
_MOST_WORKLOADS = 10_000


class KnownNodes(Struct, frozen=True, omit_defaults=True):
    nodes: dict[str, Node] = {}
    overflowed: bool = False

    def with_node(self, node: Node) -> "KnownNodes":
        if node.gone:
            return KnownNodes({name: kept for name, kept in self.nodes.items() if name != node.name}, self.overflowed)
        if self.overflowed or (len(self.nodes) >= MOST_NODES and node.name not in self.nodes):
            return KnownNodes(overflowed=True)
        return KnownNodes({**self.nodes, node.name or "": node})

    def matching(self, verdict: Verdict) -> list[Node]:
        """The nodes, provided that they are as many as the scheduler counted."""
        return list(self.nodes.values()) if len(self.nodes) == verdict.nodes_total else []

    def refine(self, verdict: Verdict) -> Verdict:
        """Current schedulers do not name the taint, which may only be the control plane's, or mean "not ready"."""
        if not verdict.detail.endswith(_UNNAMED_TAINT[0]) and _UNNAMED_TAINT[1] not in verdict.detail:
            return verdict
        tainted = [node for node in self.matching(verdict) if node.taints and not node.cordoned]
        taints = [node.taints[0].rpartition(":")[0] for node in tainted]
        unnamed = next((reason for reason in verdict.reasons if reason.text == verdict.detail), None)
        if unnamed is None or len(taints) != unnamed.nodes:
            return verdict
        named = []
        for taint, count in Counter(taints).items():
            text = "node(s) had untolerated taint {{{}: {}}}".format(*taint.partition("=")[::2])
            named.append(Reason(cause_of(text), count, text))
        closest = closest_to_fitting([*(reason for reason in verdict.reasons if reason is not unnamed), *named])
        return structs.replace(verdict, cause=closest.cause, detail=closest.text)


class Outages(Struct, omit_defaults=True):
    checks_follow: bool = False
    # The workloads that have been compared with the nodes that are away.
    checked: dict[str, None] = {}

    def observe_report(self, report: NodeOutages) -> None:
        self.checks_follow = report.checks_follow and bool(report.outages)
        self.checked = self.checked if self.checks_follow else {}

    def observe_check(self, check: OutageCheck) -> None:
        remember(self.checked, check.workload.key, None, _MOST_WORKLOADS)

    def is_yet_to_check(self, workload: Workload) -> bool:
        return self.checks_follow and workload.key not in self.checked
