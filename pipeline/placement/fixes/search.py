"""The cheapest plans after which every filter passes."""

import heapq
from itertools import count

from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.fixes.new_node import new_node_plans
from pipeline.placement.fixes.plan import Cost, Plan
from pipeline.placement.fixes.remedies import remedies
from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.templates import in_revision

MOST_PLANS = 5

_MOST_STARTS = 60
_MOST_STEPS = 12
# Checking a plan can take a pass over all nodes, so a large cluster gets fewer tries.
_NODE_VISITS = 150_000
_FEWEST_TRIES, _MOST_TRIES = 30, 600


def find_plans(
    template: Template,
    cluster: Snapshot,
    waiting: Waiting,
    closest_first: list[Judged],
    tries: int | None = None,
    kinds: frozenset[Cost] = frozenset(Cost),
) -> list[Plan]:
    """The plans, cheapest first. A plan is taken only once the filters, run again on its outcome, find nothing."""
    queue: list[tuple[int, int, int, Plan, list[Blocker] | None]] = []
    order = count()

    def push(plan: Plan, expected: list[Blocker], *, is_checked: bool) -> None:
        estimate = plan.cost + sum(_cheapest(plan, blocker) for blocker in expected)
        heapq.heappush(queue, (estimate, len(expected), next(order), plan, expected if is_checked else None))

    for judged in _starts(closest_first, template):
        push(Plan(cluster, waiting, judged.node, template), judged.blockers, is_checked=True)
    if Cost.ADD_NODE in kinds:
        for plan in new_node_plans(cluster, waiting, template, closest_first):
            push(plan, [], is_checked=False)

    found: dict[frozenset[Cost], Plan] = {}
    tries = tries or min(max(_NODE_VISITS // (len(cluster.nodes) + 1), _FEWEST_TRIES), _MOST_TRIES)
    while queue and tries and len(found) < MOST_PLANS:
        *_, plan, blockers = heapq.heappop(queue)
        # A plan that repeats a found plan's steps, for another node or with more added, is no new choice.
        if any(known <= plan.kinds for known in found):
            continue
        if blockers is None:
            tries -= 1
            push(plan, Attempt(plan.supposed_cluster, plan.waiting).judge(plan.node).blockers, is_checked=True)
        elif not blockers:
            found[plan.kinds] = plan
        elif len(plan.steps) < _MOST_STEPS:
            for longer in remedies(plan, blockers[0]):
                if longer.kinds <= kinds and _can_be_written(plan, longer):
                    push(longer, blockers[1:], is_checked=False)
    plans = sorted(found.values(), key=lambda plan: plan.cost)
    # Beside a simple fix, one that is far dearer is only noise.
    return [plan for plan in plans if plan.cost <= plans[0].cost + Cost.TOLERATE_CONTROL_PLANE]


def _cheapest(plan: Plan, blocker: Blocker) -> int:
    # A blocker that has no remedy of its own may still go away with another blocker's.
    return min((each.cost - plan.cost for each in remedies(plan, blocker)), default=Cost.ABANDON_VOLUME)


def _can_be_written(plan: Plan, longer: Plan) -> bool:
    return longer.waiting is plan.waiting or plan.template.allows(in_revision(longer.waiting, is_next=False))


def _starts(closest_first: list[Judged], template: Template) -> list[Judged]:
    """The closest of each set of nodes that fail alike. A node with a label that the pod may have meant is kept too."""
    starts: dict[tuple[object, ...], Judged] = {}
    for judged in closest_first:
        labels = judged.node.labels
        meant = (each.allows(labels.get(each.key)) for each in template.near_misses.values())
        has_key = (each.subject.key in labels for each in judged.blockers if each.rule == "label" and each.subject)
        was_host = judged.node.name in template.former_hosts and any(each.rule == "label" for each in judged.blockers)
        starts.setdefault((was_host, *meant, *has_key, *(blocker.heading for blocker in judged.blockers)), judged)
    return list(starts.values())[:_MOST_STARTS]
