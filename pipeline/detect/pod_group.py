"""The pods of one workload that fail for one cause, and how long they may wait before that is a problem."""

from msgspec import Struct, field

from pipeline.detect.pod_book import KnownPod
from pipeline.detect.sample import Sample
from pipeline.model.diagnosis import Resolution
from pipeline.model.observations import PodRefused, Verdict
from pipeline.model.policy import Policy
from pipeline.model.records import Explained, Pod
from pipeline.model.workloads import Workload

# What waiting, or a new node, can cure.
_CAPACITY = ("insufficient_resources", "too_many_pods", "gang")
_CURED_BY_A_NODE = ("insufficient_resources", "too_many_pods", "node_selector", "no_nodes")
_MOST_NAMES = 10
_MOST_FORMER_PODS = 5_000


class ScalingWord(Struct):
    """An autoscaler's latest word on a workload."""

    time: float
    acting: bool
    message: str


class PodGroup(Struct, omit_defaults=True):
    workload: Workload
    scheduler: str
    verdict: Verdict
    verdict_time: float
    started: float
    updated: float
    # Each waiting pod, and since when.
    waiting: dict[str, float] = {}
    # When the scheduler last refused each of them.
    refused_at: dict[str, float] = {}
    former: dict[str, None] = {}
    pod_count: int = 0
    names: list[str] = []
    longest_wait: float = 0.0
    any_placed: bool = False
    # Pods that the collector counts beyond those tracked here.
    untracked: int = 0
    overflowed: bool = False
    second_hand: bool = False
    system_critical: bool = False
    node_selector: dict[str, str] = {}
    labels: dict[str, str] = {}
    explained: Explained | None = None
    scaling: dict[str, ScalingWord] = {}
    superseded_by: str | None = None
    expired: bool = False
    evidence: Sample = field(default_factory=Sample)
    # False once it has ended and been reported as it is.
    changed: bool = True

    @property
    def resolution(self) -> Resolution:
        return "expired" if self.expired else "recovered" if self.any_placed else "deleted"

    def admit(self, key: str, name: str | None, since: float) -> None:
        if key not in self.waiting and key not in self.former:
            self.pod_count += 1
            if name and len(self.names) < _MOST_NAMES:
                self.names.append(name)
        self.former.pop(key, None)
        self.waiting[key] = min(since, self.waiting.get(key, since))
        self.started = min(self.started, since)
        self.expired = False

    def release(self, key: str, time: float) -> float:
        """Returns since when the pod had waited."""
        since = self.waiting.pop(key)
        self.refused_at.pop(key, None)
        if len(self.former) < _MOST_FORMER_PODS:
            self.former[key] = None
        self.updated = max(self.updated, time)
        self.changed = True
        return since

    def learn_from(self, pod: Pod | KnownPod) -> None:
        if pod.workload.key == self.workload.key and pod.workload.kind:
            self.workload = pod.workload
        self.system_critical |= pod.system_critical
        self.node_selector = pod.node_selector or self.node_selector
        self.labels = pod.labels or self.labels
        self.changed = True

    def overrules(self, key: str, refusal: PodRefused, time: float) -> bool:
        """An autoscaler's words, an older message or a cut one never replace what the scheduler last said of a pod."""
        last = self.refused_at.get(key)
        is_cut = refusal.verdict.partial and not self.verdict.partial
        return last is not None and (refusal.second_hand or time < last or is_cut)

    def acting_autoscaler(self) -> str | None:
        return next((name for name, word in self.scaling.items() if word.acting), None)

    def hold(self, policy: Policy, autoscalers: set[str]) -> float:
        cause = self.verdict.cause
        holds = [policy.pending_hold]
        if self.scaling and autoscalers <= self.scaling.keys() and cause in _CURED_BY_A_NODE:
            holds = [0.0]
        if self.acting_autoscaler():
            holds.append(policy.autoscaler_hold)
        is_batch = self.workload.is_batch or cause == "gang"
        can_ever_fit = self.explained is None or self.explained.fit != "never"
        if is_batch and cause in _CAPACITY and can_ever_fit and not self.system_critical:
            holds.append(policy.batch_hold)
        return max(holds)
