"""Pasted reports of what lies before and beside the scheduler. Each wording is from its program's source."""

import json
import re

import pytest

from tests.commands.running import run

FULL = "0/3 nodes are available: 3 Insufficient cpu."
FORBIDDEN = 'Error creating: pods "web-7d9c8b6f54-x2k9p" is forbidden: '
NO_SCALE_UP = "pod didn't trigger scale-up: "
FLAVORS = "couldn't assign flavors to pod set main: "
KARPENTER = "Failed to schedule pod, "
POD, CLAIM, WORKLOAD = "pod/web-7d9c8b6f54-x2k9p", "persistentvolumeclaim/data", "workload/job-train-4a8c1"

# The event's reason, its message and its object; then the diagnosis that has the alert, and words of it.
ALERTS = [
    *(
        ("FailedCreate", message, "replicaset/web-7d9c8b6f54", f"pods_not_created/{cause}", words)
        for message, cause, words in [
            (
                FORBIDDEN + "exceeded quota: team, requested: pods=1, used: pods=10, limited: pods=10",
                "quota",
                "pods (asked for 1, used 10 of 10)",
            ),
            (FORBIDDEN + "failed quota: team: must specify limits.cpu for: app", "quota", "on every container"),
            (
                FORBIDDEN + "insufficient quota to match these scopes: [{PriorityClass In [a]}]",
                "quota",
                "priority class",
            ),
            (FORBIDDEN + "status unknown for quota: team, resources: pods", "quota", "kube-controller-manager"),
            (FORBIDDEN + "[maximum memory usage per Pod is 1Gi.  No limit is specified]", "limit_range", "1Gi"),
            (
                FORBIDDEN + "cpu max limit to request ratio per Container is 2, but provided ratio is 4.0",
                "limit_range",
                "ratio",
            ),
            (FORBIDDEN + 'violates PodSecurity "baseline:v1.30": host namespaces', "admission", "PodSecurity baseline"),
            (
                FORBIDDEN + "unable to validate against any security context constraint: [a]",
                "admission",
                "securityContext",
            ),
            (
                'Error creating: admission webhook "a.example.com" denied the request: exceeded quota: b, requested: c',
                "admission",
                "webhook a.example.com asks",
            ),
            (
                'Error creating: Internal error occurred: failed calling webhook "a.example.com": failed to call '
                'webhook: Post "https://injector.mesh.svc:443/inject": no endpoints available for service "injector"',
                "admission",
                "mesh/injector",
            ),
            (
                'Error creating: Pod "web-7d9c8b6f54-x2k9p" is invalid: spec.volumes[1].name: Duplicate',
                "invalid",
                "Duplicate",
            ),
            (
                FORBIDDEN + 'error looking up service account shop/runner: serviceaccount "runner" not found',
                "missing_reference",
                "create serviceaccount runner",
            ),
            (FORBIDDEN + "no PriorityClass with name urgent was found", "missing_reference", "PriorityClass urgent"),
            (FORBIDDEN + 'pod rejected: RuntimeClass "kata" not found', "missing_reference", "RuntimeClass kata"),
        ]
    ),
    *(
        (reason, message, POD, f"scale_up_blocked/{cause}", words)
        for reason, message, cause, words in [
            ("NotTriggerScaleUp", NO_SCALE_UP + "2 max node group size reached", "max_size", "maximum size"),
            ("NotTriggerScaleUp", NO_SCALE_UP + "1 max cluster cpu, memory limit reached", "max_size", "--cores-total"),
            (
                "NotTriggerScaleUp",
                NO_SCALE_UP + "1 node(s) had untolerated taint {gpu: a}",
                "no_matching_pool",
                "taints",
            ),
            (
                "NotTriggerScaleUp",
                NO_SCALE_UP + "1 Insufficient cpu, 1 in backoff after failed scale-up",
                "launch_failed",
                "backoff",
            ),
            (
                "FailedScaleUp",
                "Node scale up in zones a-1 associated with this pod failed: GCE out of resources.",
                "cloud_capacity",
                "a-1",
            ),
            (
                "FailedScaleUp",
                "Node scale up in zones a-1, a-2 associated with this pod failed: GCE quota exceeded.",
                "cloud_quota",
                "a-2",
            ),
            (
                "FailedScaleUp",
                "Node scale up in zones a-1 associated with this pod failed: IP space exhausted.",
                "launch_failed",
                "subnet",
            ),
            (
                "FailedScheduling",
                KARPENTER + 'all available instance types exceed limits for nodepool: "gpu"',
                "max_size",
                "NodePool gpu",
            ),
            (
                "FailedScheduling",
                KARPENTER + "did not tolerate taint (taint=team=ml:NoSchedule)",
                "no_matching_pool",
                "taint team",
            ),
            (
                "FailedScheduling",
                KARPENTER + "incompatible requirements, key arch, arch In [a] not in arch In [b]",
                "no_matching_pool",
                "Add arch",
            ),
            (
                "FailedScheduling",
                KARPENTER + "no instance type has the required offering, requirements=a",
                "cloud_capacity",
                "zones",
            ),
        ]
    ),
    (
        "ScaleUpTimedOut",
        "Nodes added to group spot-a failed to register within 15m",
        "configmap/status",
        "scale_up_blocked/not_joining",
        "spot-a",
    ),
    (
        "FailedToScaleUpGroup",
        "Scale-up failed for group a: VcpuLimitExceeded: more",
        "configmap/status",
        "scale_up_blocked/cloud_quota",
        "quota",
    ),
    (
        "InsufficientCapacityError",
        "NodeClaim gpu-x7k2p event: creating instance, insufficient capacity",
        "nodeclaim/gpu-x7k2p",
        "scale_up_blocked/cloud_capacity",
        "NodePool gpu",
    ),
    (
        "Pending",
        FLAVORS + "resource example.com/fpga unavailable in ClusterQueue",
        WORKLOAD,
        "queue_blocked/quota",
        "Add example.com/fpga",
    ),
    (
        "Pending",
        FLAVORS + "insufficient quota for cpu in flavor a, request > maximum capacity (8 > 2)",
        WORKLOAD,
        "queue_blocked/quota",
        "never admit train",
    ),
    (
        "Pending",
        "Workload namespace doesn't match ClusterQueue selector",
        WORKLOAD,
        "queue_blocked/quota",
        "namespaceSelector",
    ),
    ("Pending", "ClusterQueue research is inactive", WORKLOAD, "queue_blocked/no_queue", "research"),
    (
        "ApplicationFailed",
        "Application a scheduling failed, reason: failed to find queue root.x for application a",
        POD,
        "queue_blocked/no_queue",
        "root.x",
    ),
    ("Unschedulable", "Queue 'vision' does not exist", POD, "queue_blocked/no_queue", "kai.scheduler/queue"),
    (
        "Unschedulable",
        "vision quota has reached the allowable limit of GPUs. "
        "Limit is 2 GPUs, currently 0 GPUs allocated and workload requested 4 GPUs",
        POD,
        "queue_blocked/quota",
        "never admit",
    ),
    (
        "ProvisioningFailed",
        'storageclass.storage.k8s.io "fast" not found',
        CLAIM,
        "provisioning_failed/no_storage_class",
        "class fast",
    ),
    (
        "FailedBinding",
        "no persistent volumes available for this claim and no storage class is set",
        CLAIM,
        "provisioning_failed/no_storage_class",
        "default",
    ),
    (
        "ProvisioningFailed",
        'failed to provision volume with StorageClass "gp3": UnauthorizedOperation',
        CLAIM,
        "provisioning_failed/provisioner_error",
        "credentials",
    ),
    (
        "ExternalProvisioning",
        "Waiting for a volume to be created either by the external provisioner 'ebs.csi.aws.com' or manually",
        CLAIM,
        "provisioning_failed/no_provisioner",
        "Install ebs.csi.aws.com",
    ),
    (
        "FailedResourceClaimCreation",
        'PodResourceClaim a: resource claim template "gpu": resourceclaimtemplate.resource.k8s.io "gpu" not found',
        POD,
        "provisioning_failed/missing_template",
        "template gpu",
    ),
    (
        "OutOfpods",
        "Node didn't have enough resource: pods, requested: 1, used: 110, capacity: 110",
        POD,
        "node_rejected/insufficient_resources",
        "110",
    ),
    (
        "OutOfnvidia.com/gpu",
        "Node didn't have enough resource: nvidia.com/gpu, requested: 1",
        POD,
        "node_rejected/device",
        "plugin for nvidia.com/gpu",
    ),
    ("NodeAffinity", "Predicate NodeAffinity failed", POD, "node_rejected/node_selector", "--node-labels"),
    (
        "UnexpectedAdmissionError",
        "Allocate failed due to no healthy devices present",
        POD,
        "node_rejected/device",
        "device plugin",
    ),
    (
        "SysctlForbidden",
        'forbidden sysctl: "net.core.somaxconn" not allowlisted',
        POD,
        "node_rejected/other",
        "somaxconn",
    ),
    (
        "BackOff",
        "Back-off restarting failed container",
        "pod/kube-scheduler-cp-1",
        "scheduler_crash/crash_loop",
        "--previous",
    ),
    (
        "Killing",
        "Container kube-scheduler failed liveness probe, will be restarted",
        "pod/kube-scheduler-cp-1",
        "scheduler_crash/probe_failed",
        "probe",
    ),
]
ORDINARY_WAITS = [
    ("Pending", FLAVORS + "untolerated taint a in flavor b, insufficient unused quota for cpu in flavor c", WORKLOAD),
    ("Unschedulable", "queue resource quota insufficient: insufficient cpu", "podgroup/train"),
    ("Informational", "Request 'a' does not fit in queue 'root.ml' (requested map[], available map[])", POD),
    (
        "FailedScheduling",
        "0/3 nodes are available: Pod a/b is rejected in PreFilter because ElasticQuota a is more than Max.",
        POD,
    ),
    (
        "Unschedulable",
        "ml quota has reached the allowable limit of GPUs. "
        "Limit is 4 GPUs, currently 3 GPUs allocated and workload requested 2 GPUs",
        POD,
    ),
]


def row(reason, message, about, age="2m"):
    return f"{age}   Warning   {reason}   {about}   {message}\n"


def as_event(reason, message, about):
    kind, _, name = about.partition("/")
    kinds = {
        each.lower(): each
        for each in ("Pod", "ReplicaSet", "PersistentVolumeClaim", "Workload", "NodeClaim", "ConfigMap")
    }
    event = {"kind": "Event", "type": "Warning", "reason": reason, "message": message}
    return event | {"involvedObject": {"kind": kinds[kind], "name": name}, "lastTimestamp": "2026-03-02T08:00:00Z"}


def alerts(outcome):
    return [found for found in outcome.diagnoses if found["alerting"]]


def conclusions(diagnosis):
    return json.dumps([diagnosis["summary"], diagnosis["facts"], diagnosis["fixes"]])


def report(tmp_path, text, *flags):
    (tmp_path / "pasted.txt").write_text(text)
    return " ".join(run("diagnose", tmp_path / "pasted.txt", *flags).out.split())


@pytest.mark.parametrize(("reason", "message", "about", "name", "words"), ALERTS, ids=lambda value: value[-30:])
def test_each_wording_has_its_cause_and_its_own_fix_as_a_row_and_as_an_object(
    paste, reason, message, about, name, words
):
    for form in (row(reason, message, about), json.dumps(as_event(reason, message, about))):
        (found,) = alerts(paste(form))
        assert f"{found['kind']}/{found['cause']}" == name
        assert words in conclusions(found)


@pytest.mark.parametrize(("reason", "message", "about"), ORDINARY_WAITS)
def test_ordinary_queueing_is_information_for_six_hours(paste, reason, message, about):
    assert paste(row(reason, message, about)).only("queue_blocked/quota")["severity"] == "info"
    assert alerts(paste(row(reason, message, about, age="1m (x90 over 7h)"))) != []


@pytest.mark.parametrize(
    "text",
    [
        row("BackOff", "Back-off restarting failed container", "pod/airflow-scheduler-0"),
        row("BackOff", "Back-off restarting failed container proxy in pod a", "pod/kube-scheduler-metrics-x2k9p"),
        row("Evicted", "The node was low on resource: memory.", POD),
        row("FailedCreatePodSandBox", "Failed to create pod sandbox: no IP addresses", POD),
        row(
            "FailedCreate",
            FORBIDDEN + "unable to create new content in namespace a because it is being terminated",
            "job/a",
        ),
        row("FailedCreate", FORBIDDEN + "no PriorityClass with name a was found", "replicaset/web-7d9c8b6f54", "5m")
        + "1m   Normal   SuccessfulCreate   replicaset/web-5c6d7b8f99   Created pod: web-5c6d7b8f99-b2b2b\n",
        row("ProvisioningFailed", "failed to provision volume with StorageClass: timeout", CLAIM, "9s")
        + "5s   Normal   ProvisioningSucceeded   persistentvolumeclaim/data   Successfully provisioned volume a\n",
        "airflow-scheduler-0   0/1   CrashLoopBackOff   9 (1m ago)   1h\nkube-scheduler-cp-1   1/1   Running   5 (2d "
        "ago)   9d\n",
    ],
)
def test_what_is_over_or_not_about_scheduling_does_not_alert(paste, text):
    assert alerts(paste(text)) == []


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "NAME   READY   STATUS   RESTARTS   AGE\nweb-0   0/1   OutOfmemory   0   4m",
            "node_rejected/insufficient_resources",
        ),
        ("kube-system   kube-scheduler-cp-1   0/1   OOMKilled   7 (2m ago)   3h", "scheduler_crash/oom_killed"),
        ("kube-scheduler-guard-1   0/1   CrashLoopBackOff   7   3h", "scheduler_crash/crash_loop"),
        (
            'status:\n  conditions:\n  - message: \'Internal error occurred: failed calling webhook "a.example.com":\n'
            "      context deadline exceeded'\n    reason: FailedCreate\n    type: ReplicaFailure",
            "pods_not_created/admission",
        ),
        (
            "status:\n  message: 'Pod was rejected: Allocate failed due to no healthy devices'\n  phase: Failed",
            "node_rejected/device",
        ),
        (
            'E0302 08:00:00.000000 1 replica_set.go:1] sync "shop/web-7d9c8b6f54" failed with pods '
            '"web-7d9c8b6f54-" is '
            "forbidden: no PriorityClass with name a was found\n"
            "E0302 08:00:01.000000 1 reflector.go:1] Failed to watch *v1.Pod: dial tcp 192.0.2.1:6443: connect: "
            "connection refused",
            "pods_not_created/missing_reference",
        ),
        (
            'I0302 08:00:00.000000 1 event.go:1] "Event occurred" object="shop/data" kind="PersistentVolumeClaim" '
            'apiVersion="v1" '
            'type="Warning" reason="ProvisioningFailed" message="storageclass.storage.k8s.io \\"a\\" not found"',
            "provisioning_failed/no_storage_class",
        ),
        (
            'Warning  Unhealthy  3m  kubelet  Liveness probe failed: Get "https://127.0.0.1:10259/healthz": EOF\n'
            "Warning  BackOff  1m  kubelet  Back-off restarting failed container",
            "scheduler_crash/probe_failed",
        ),
        (
            "Name: kube-scheduler-a\nNamespace: kube-system\n  State: Running\n  Last State: Terminated\n    Reason: "
            "OOMKilled\n"
            "  Ready: True\n  Restart Count: 34",
            "scheduler_crash/oom_killed",
        ),
        (
            "clusteroperator/kube-scheduler is degraded because StaticPodsDegraded: pod is waiting",
            "scheduler_crash/crash_loop",
        ),
        ("Cluster operators etcd, kube-scheduler, monitoring are degraded", "scheduler_crash/crash_loop"),
        ("Cluster operators dns, kube-scheduler are not available", "scheduler_crash/crash_loop"),
        ("cluster operator kube-scheduler is Degraded=True: StaticPods_Error, it waits", "scheduler_crash/crash_loop"),
        ("Unable to apply 4.14.2: the cluster operator kube-scheduler is degraded", "scheduler_crash/crash_loop"),
        ("kube-system   kube-scheduler-cp-1   0/1   ExitCode:2   4   10m", "scheduler_crash/crash_loop"),
        ("kube-system   kube-scheduler-cp-1   0/1   Signal:9   4   10m", "scheduler_crash/crash_loop"),
        # A web page has collapsed the spaces, and the row begins like a line of stern's.
        ("kube-system kube-scheduler-cp-1 0/1 CrashLoopBackOff 4 10m", "scheduler_crash/crash_loop"),
        ("openshift-kube-scheduler openshift-kube-scheduler-a 5/6 Error 4 10m", "scheduler_crash/crash_loop"),
        ("volcano-system volcano-scheduler-7d9c8b6f54-x2k9p 0/1 OOMKilled 4 10m", "scheduler_crash/oom_killed"),
        ("pod/web-0   0/1   Pending   0   12m", "failed_scheduling/other"),
        ("web-0 0/1 SchedulingGated 0 7h", "queue_blocked/gated"),
        ("\u2502 shop   web-0   \u25cf   0/1   NodeAffinity   0   0   0   n/a   \u2502", "node_rejected/node_selector"),
        ("kube-scheduler   4.16.3   False   True   True   25m", "scheduler_crash/crash_loop"),
        ("Status: Failed\nMessage: Pod Predicate NodeAffinity failed", "node_rejected/node_selector"),
        ("  Message:  LocalQueue lab doesn't exist\n  Reason:   Inadmissible", "queue_blocked/no_queue"),
        (
            f"FailedScheduling  {FULL}\nNotTriggerScaleUp {NO_SCALE_UP}1 max node group size reached",
            "scale_up_blocked/max_size",
        ),
        (f"It says `{NO_SCALE_UP}1 max node group size reached` and stops.", "scale_up_blocked/max_size"),
        (
            f"Server requested\n2026-03-02T08:00:00Z [Warning] {FULL}\n"
            f"2026-03-02T08:00:09Z [Normal] {NO_SCALE_UP}1 max node group size reached",
            "scale_up_blocked/max_size",
        ),
        (
            "I0302 08:00:00.000000       1 orchestrator.go:1] Skipping node group gpu - max size reached\n"
            "I0302 08:00:00.100000       1 orchestrator.go:2] No expansion options",
            "scale_up_blocked/max_size",
        ),
        (
            "W0302 08:00:00.000000       1 clusterstate.go:1] Disabling scale-up for node group a until 2026; "
            "errorClass=OutOfResource; errorCode=QUOTA_EXCEEDED",
            "scale_up_blocked/cloud_quota",
        ),
        (
            "2026-03-02T08:00:00.000Z\tERROR\tcontroller.provisioner\tCould not schedule pod, incompatible with "
            'provisioner "a", '
            'did not tolerate gpu=true:NoSchedule\t{"commit": "a", "pod": "shop/web-0"}',
            "scale_up_blocked/no_matching_pool",
        ),
        (
            '{"level":"ERROR","time":"2026-03-02T08:00:00.000Z","logger":"controller","message":"could not '
            'schedule pod",'
            '"Pod":{"name":"web-0","namespace":"shop"},"error":"node limits have been exhausted for nodepool '
            '(NodePool=a)"}',
            "scale_up_blocked/max_size",
        ),
        (
            'Mar 02 08:00:00 cp-1 kubelet[9]: E0302 08:00:00.000000 9 pod_workers.go:1] "Error syncing pod, skipping" '
            'err="failed to StartContainer with CrashLoopBackOff" pod="kube-system/kube-scheduler-cp-1"',
            "scheduler_crash/crash_loop",
        ),
    ],
)
def test_each_pasted_form_gives_one_alert(paste, text, name):
    (found,) = alerts(paste(text))
    assert f"{found['kind']}/{found['cause']}" == name
    assert not re.search(r"`|\*\*|\u2502|and stops", found["summary"])


def test_a_pane_that_wraps_inside_a_word_reads_like_the_plain_row(paste):
    plain = (
        "Warning  FailedScheduling  4m  default-scheduler  0/9 nodes are available: "
        "4 Insufficient memory, 5 Too many pods."
    )
    pane = "".join(f"\u2502 {plain[start : start + 84]:84} \u2502\n" for start in (0, 84))
    for form in (pane, f"**{plain}**", f"`{plain}`"):
        assert paste(form).only()["summary"] == paste(plain).only()["summary"]


@pytest.mark.parametrize(
    ("reasons", "advice", "wrong"),
    [
        ("3 Insufficient vpc.amazonaws.com/pod-eni", "trunking", "Lower"),
        ("3 Insufficient nvidia.com/gpu", "Free nvidia.com/gpu", "Lower"),
        ("1 Too many pods, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]", "one node only", "Add a node"),
        ("1 Insufficient cpu", "one node only", "add a node"),
        ("3 node(s) had untolerated taint {node.kubernetes.io/memory-pressure: }", "memory", "disk"),
        ("3 ebs.csi.aws.com CSI driver is not installed on the node", "node plugin", "volume limit"),
        ("3 node(s) didn't match Pod's required features", "feature gate", "not known here"),
    ],
)
def test_advice_is_what_can_work(paste, reasons, advice, wrong):
    said = conclusions(paste(f"0/3 nodes are available: {reasons}.").only())
    assert advice in said
    assert wrong not in said


def test_a_panic_blames_a_pod_only_once_pods_are_being_placed(paste):
    start = 'I0302 08:00:00.000000       1 server.go:1] "Starting Kubernetes Scheduler" version="v1.34.3"\n'
    leads = (
        "I0302 08:00:01.000000       1 leaderelection.go:1] successfully acquired lease kube-system/kube-scheduler\n"
    )
    panic = "panic: runtime error: invalid memory address or nil pointer dereference\n"
    assert "remove the pod" not in conclusions(paste(start + panic).only("scheduler_crash"))
    assert "remove the pod" in conclusions(paste(start + leads + panic).only("scheduler_crash"))


def test_a_rejection_is_not_told_as_a_recovery_with_a_figure(paste):
    outcome = paste(
        f"Warning  FailedScheduling  9m  default-scheduler  {FULL}\n"
        "Normal   Scheduled  9m  default-scheduler  Successfully assigned shop/web-0 to worker-2\n"
        "Warning  OutOfcpu   9m  kubelet  Node didn't have enough resource: cpu, requested: 1, used: 2, capacity: 2\n"
    )
    assert [found["facts"]["nodes"] for found in alerts(outcome)] == [["worker-2"]]
    assert "after" not in outcome.only("failed_scheduling")["summary"]


def test_no_nodes_is_over_if_the_paste_lists_one(paste):
    refusal = "scheduler.go:638] error selecting node for pod: no nodes available to schedule pods\n"
    assert paste(refusal).only()["state"] == "firing"
    assert paste("worker-1   Ready   <none>   4m   v1.17.2\n\n" + refusal).only()["state"] == "resolved"


def test_the_largest_problem_leads_and_each_says_how_to_see_every_node(paste):
    small = row("FailedScheduling", "0/1 nodes are available: 1 Too many pods.", "pod/a", "20m")
    found = paste(small + row("FailedScheduling", "0/90 nodes are available: 90 Insufficient cpu.", "pod/b")).diagnoses
    assert [each["fixes"][-1]["command"] for each in found] == [
        "schedwatch explain NAMESPACE/b --nodes",
        "schedwatch explain NAMESPACE/a --nodes",
    ]


def test_a_policy_that_is_selected_already_is_not_to_be_selected(paste):
    text = (
        '{"kind": "Policy", "apiVersion": "v1", "predicates": [{"name": "NoDiskConflict"}]}\n'
        "I0302 08:00:00.000000       1 factory.go:1] Creating scheduler from algorithm provider 'DefaultProvider'\n"
    )
    selected = (
        "\napiVersion: config.openshift.io/v1\nkind: Scheduler\nmetadata:\n  name: "
        "cluster\nspec:\n  policy:\n    name: mine\n"
    )
    assert "spec.policy.name" in conclusions(paste(text).only())
    for form in (selected, "\nThen I made " + " ".join(selected.split())):
        assert "already names the ConfigMap mine" in paste(text + form).only()["fixes"][0]["summary"]


def test_no_duration_is_claimed_across_a_gap_in_the_log(tmp_path):
    denied = (
        '{} 1 descheduler.go:1] failed: priorityclasses.scheduling.k8s.io "a" is forbidden: '
        'User "system:serviceaccount:'
        'a:descheduler" cannot get resource "priorityclasses" in API group "scheduling.k8s.io" at the cluster scope\n'
    )
    said = report(tmp_path, denied.format("E0302 01:00:00.000000") + denied.format("E0302 19:00:00.000000"))
    assert "on separate occasions" in said
    assert "18 h" not in said
    missing = 'E0302 19:00:00.000000 1 descheduler.go:1] failed: priorityclasses.scheduling.k8s.io "a" not found\n'
    said = report(tmp_path, denied.format("E0302 01:00:00.000000") + missing)
    assert "over by" in said
    assert "18 h" not in said


LEADS = "I0302 08:00:01.000000       1 leaderelection.go:1] successfully acquired lease kube-system/kube-scheduler\n"
HEALTHY = {
    "kind": "List",
    "items": [
        as_event("Scheduled", "Successfully assigned shop/web-0 to a", POD) | {"type": "Normal"},
        {"kind": "Pod", "metadata": {"name": "web-0"}, "spec": {"nodeName": "a"}, "status": {"phase": "Running"}},
    ],
}


@pytest.mark.parametrize("output", ["text", "markdown", "html"])
def test_an_all_clear_says_what_it_rests_on_and_what_it_could_not_check(tmp_path, output):
    log_alone = report(tmp_path, LEADS, f"--format={output}")
    assert "Nothing is wrong in this log." in log_alone
    assert "cannot show whether the scheduler still runs" in log_alone
    assert "kubectl get events,pods,nodes,leases" in log_alone
    dump = report(tmp_path, json.dumps(HEALTHY), f"--format={output}")
    assert "Nothing is wrong with scheduling." in dump
    assert "Checked: events and pods." in dump


@pytest.mark.parametrize("output", ["text", "markdown", "html"])
@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (as_event("FailedPlacement", "no way to place it", POD), "FailedPlacement: no way to place it"),
        (as_event(*ORDINARY_WAITS[0]), "1 episode is still open"),
    ],
)
def test_there_is_no_all_clear_beside_what_fires_or_is_not_known(tmp_path, output, extra, words):
    said = report(tmp_path, json.dumps({"kind": "List", "items": [*HEALTHY["items"], extra]}), f"--format={output}")
    assert "Nothing is wrong" not in said
    assert words in said


def test_there_is_no_all_clear_for_an_input_with_nothing_in_it(tmp_path):
    said = report(tmp_path, '{"kind": "List", "items": []}')
    assert "Nothing is wrong" not in said
    assert "The input has no scheduler log" in said


@pytest.mark.parametrize(
    "text",
    [
        "kube-system kube-scheduler cp-1_0b1c 5d",
        "Cluster operators etcd, kube-scheduler-extra are degraded",
    ],
)
def test_what_only_looks_like_the_schedulers_is_not_understood(tmp_path, text):
    (path := tmp_path / "paste.txt").write_text(text + "\n")
    assert run("diagnose", path).status == 2


@pytest.mark.parametrize(
    "table",
    [
        "NAME   STATUS   VOLUME   CAPACITY   ACCESS MODES   STORAGECLASS   AGE\ndata-0   Pending      fast   12m",
        "NAMESPACE NAME STATUS VOLUME CAPACITY AGE\nshop logs Bound pvc-1a 1Gi 9d\nshop data-0 Pending 12m\n"
        "NAME STATUS AGE\nsomething-else Pending 3m",
        "persistentvolumeclaim/data-0   Pending      12m",
    ],
)
def test_a_pending_claim_in_a_table_sends_the_reader_to_its_events(tmp_path, table):
    said = report(tmp_path, table + "\n")
    assert "Found no known problem." in said
    assert "why 1 volume claim is Pending" in said
    assert "kubectl get events" in said
