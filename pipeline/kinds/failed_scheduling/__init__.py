"""The declaration of `failed_scheduling`. Its causes are in pipeline/model/refusals, since parsing needs them too."""

from msgspec import UNSET, Struct, UnsetType

from pipeline.episodes.members import ImpactFacts
from pipeline.model.changes import ChangeFact
from pipeline.model.kinds import REFUSED_CALLS, KindSpec, Link
from pipeline.model.records import Fit, NodesWithReason
from pipeline.model.refusals.causes import REFUSAL_CAUSES


class AutoscalerFact(Struct):
    name: str
    acting: bool
    message: str


class ExplanationFact(Struct):
    pod: str
    fit: Fit
    summary: str
    not_checked: list[str]


class RefusalFacts(ImpactFacts, kw_only=True):
    nodes_total: int | None
    reasons: dict[str, int]
    resources: dict[str, int]
    reason: str
    partial: bool
    pod_count: int
    pod_count_is_lower_bound: bool
    pending: int
    pods: list[str]
    burst: bool
    autoscaler: AutoscalerFact | None
    explanation: ExplanationFact | None
    node_groups: list[NodesWithReason] = []
    changes: list[ChangeFact] | UnsetType = UNSET
    # This command lists every node.
    explain_command: str | None = None
    # For a CronJob: the runs that were deleted before they were placed.
    missed_runs: int | UnsetType = UNSET
    # From a site rule.
    runbook_url: str | UnsetType = UNSET


KIND = KindSpec(
    "failed_scheduling",
    tuple(REFUSAL_CAUSES.values()),
    RefusalFacts,
    links=(Link("failed_scheduling/bind_failed", REFUSED_CALLS, after=15, before=15),),
    is_limited=True,
    is_about_a_workload=True,
    is_a_waiting_workload=True,
    has_site_causes=True,
)
