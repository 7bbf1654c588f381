"""Which program a log, a pod or a leader-election lock belongs to. A lock is `namespace/name`."""

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER, Component

_SCHEDULER_NAME = lazy_pattern(r"schedul|volcano$|yunikorn")
# OpenShift runs these helpers beside its scheduler, and under the scheduler's name.
_HELPER_NAME = lazy_pattern(r"cert-syncer|recovery|operator|guard|pruner|installer|wait-for|admission|controller")
_NAMED_AFTER_NODE = lazy_pattern(
    r"((?:openshift-)?kube-scheduler(?:(?<=openshift-kube-scheduler)-guard)?|etcd|kube-apiserver"
    r"|kube-controller-manager"
    r"|cloud-controller-manager|kube-proxy|kube-vip|haproxy|keepalived|coredns|installer|revision-pruner)-"
)
_OPERATOR_POD = lazy_pattern(r"openshift-kube-scheduler-operator-[a-z0-9]{6,10}-[a-z0-9]{5}")
_OTHER_UNIT = lazy_pattern(
    r"systemd|kernel|kubelet$|apiserver|controller|kube-proxy|etcd|containerd|crio|dockerd|sshd|cron"
)

_DESCHEDULER_FILE = lazy_pattern(
    r" (?:descheduler|(?:low|high)?nodeutilization|evictions|(?:remove)?duplicates|pod_lifetime|toomanyrestarts"
    r"|node_taint|pod_antiaffinity|defaultevictor)\.go:\d+\]"
)
_SCHEDULER_FILE = lazy_pattern(
    r"(?:schedul\w+|factory)\.go:\d+[\]\"]|kube-scheduler|Kubernetes Scheduler|[lL]eaderelection lost"
)
_OF_A_SCHEDULER = lazy_pattern(
    r"[sS]cheduler|schedule_one|to schedule|nodes are available|FailedScheduling|volcano|yunikorn"
)
_OF_KUBECTL = lazy_pattern(
    r"(?m)^ *(?:Name: +\S+\n *(?:Namespace|Roles|Labels):|(?:NAMESPACE +)?NAME  )|^apiVersion: |\"apiVersion\": "
)
_LOG_FILE = lazy_pattern(r"(?:\.log|logs?\.txt)(?:\.\w{1,4})?$|/logs/[^/]+$")
_KLOG = lazy_pattern(r"\d\.\d{6} +\d+ \w+\.go:\d+\] ")
_NAMES_A_LEASE = lazy_pattern(r"leaderelection\.go:\d+\] .{0,100}(?:lease|lock)[ =\"]{1,2}[a-z0-9-]+/(?![\w.-]*sched)")
_STACK_TRACE = lazy_pattern(
    r"goroutine \d+ \[\w+\]:\s.{0,300}\s{1,40}/?\w\S{1,300}\.go:\d+(?s:.{0,20000}?)(?:main\.main|created by )"
)
_OTHER_PROGRAM = lazy_pattern(
    r"(?:metrics|dns|etcd|proxy|ingress|cert-manager|operator|controller|calico|cilium|flannel|csi|prometheus|dashboard)"
    r"[^/]*$"
)
# Source files of the kubelet, the API server, the controller manager and kube-proxy.
OTHER_COMPONENT_FILE = lazy_pattern(
    r"(?:kubelet\w*|kuberuntime_\w+|pod_workers|remote_(?:runtime|image)|nestedpendingoperations|operation_generator"
    r"|reconciler\w*|prober|projected|configmap|secret|status_manager|eviction_manager|controllermanager"
    r"|garbagecollector"
    r"|(?:node_lifecycle|deployment|job|available|resource_quota|namespace|endpoints?)_controller|replica_set"
    r"|storage_rbac|genericapiserver|cacher|dispatcher|proxier)\.go"
)
_SCHEDULER_LOCK = lazy_pattern(r"(?<!de)schedul|volcano$|yunikorn")
_OTHER_LOCK = lazy_pattern(r"controller|operator|manager|deschedul|cert-|recovery|autoscaler|karpenter|^(?:k3s|rke2)")


def is_scheduler_container(pod: str, container: str = "") -> bool:
    """The container's name decides where it can, since a pod's name may end in its node's, which can be anything."""
    if _HELPER_NAME.search(container):
        return False
    if _SCHEDULER_NAME.search(container):
        return True
    workload = _without_node_name(pod)
    return bool(_SCHEDULER_NAME.search(workload)) and not _HELPER_NAME.search(workload)


def _without_node_name(pod: str) -> str:
    static = _NAMED_AFTER_NODE.match(pod)
    return static[1] if static and not _OPERATOR_POD.fullmatch(pod) else pod


def is_autoscaler_pod(pod: str) -> bool:
    return "karpenter" in pod or "cluster-autoscaler" in pod


def is_other_unit(unit: str) -> bool:
    """Whether a journal's unit is another program. A scheduler may also run inside k3s, hyperkube or kubelite."""
    return bool(_OTHER_UNIT.search(unit.lower()))


def component_of(source: str, text: str) -> Component:
    """The name of the file or pod counts only where the lines could be of either program."""
    if _DESCHEDULER_FILE.search(text):
        return "descheduler"
    is_named_so = "descheduler" in _without_node_name(source.rpartition("/")[2])
    return "descheduler" if is_named_so and not _SCHEDULER_FILE.search(text) else "scheduler"


def is_another_components_log(text: str, source: str = "", *, is_named: bool = True) -> bool:
    """An excerpt that shows no program is taken for the scheduler's only if the user named it, and its name allows."""
    if OTHER_COMPONENT_FILE.search(text) and not (_SCHEDULER_FILE.search(text) or _OF_KUBECTL.search(text)):
        return True
    if (
        _OF_A_SCHEDULER.search(text)
        or _OF_KUBECTL.search(text)
        or _SCHEDULER_NAME.search("/".join(source.split("/")[-3:]))
    ):
        return False
    if _OTHER_PROGRAM.search(source) or (_LOG_FILE.search(source) and not is_named):
        return bool(_LOG_FILE.search(source) or _KLOG.search(text))
    # A scheduler's stack trace names its own packages, and so does its Lease.
    return bool(_STACK_TRACE.search(text) or _NAMES_A_LEASE.search(text))


def is_scheduler_lease(lock: str) -> bool:
    """Among all of a cluster's Leases, only one that is named like a scheduler's counts."""
    name = lock.rpartition("/")[2]
    return bool(_SCHEDULER_LOCK.search(name)) and not is_foreign_lock(lock) and not lock.startswith("kube-node-lease/")


def is_foreign_lock(lock: str) -> bool:
    """In a scheduler's log, any lock is its own unless it is named like another component's."""
    return bool(_OTHER_LOCK.search(lock.rpartition("/")[2]))


def scheduler_of(lock: str) -> str:
    name = lock.rpartition("/")[2]
    return DEFAULT_SCHEDULER if name == "kube-scheduler" else name
