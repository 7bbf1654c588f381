"""Every cause of `failed_scheduling`. A reason has the cause of the first entry whose wording it matches.

Backports move wordings between versions, so every wording is accepted from every version.
"""

from pipeline.model.commands import kubectl
from pipeline.model.refusals import fixes
from pipeline.model.refusals.spec import Filter, RefusalCause, Variant

_FEATURES = r"required features|declared features check failed"

NO_NODES = RefusalCause(
    "no_nodes",
    "The cluster has no nodes",
    wordings=(r"no nodes (?:available to schedule|are registered)",),
    filter=Filter.OTHER,
    fixes=fixes.run("Join a node, or find out why no kubelet has registered.", kubectl("get", "nodes")),
    cured_by_a_new_node=True,
)
OTHER = RefusalCause(
    "other",
    "Pods cannot be placed",
    wordings=(),
    filter=Filter.OTHER,
    fixes=fixes.show_pod(
        "The reason comes from a plugin that is not known here; see its documentation.", ".status.conditions"
    ),
    variants=(
        Variant(
            r"the scheduler's reason is not in this input",
            fixes.describe_pod("Fetch the pod's events, which have the reason, and diagnose those."),
        ),
        Variant(r"node unregistered|NodeUnregistered|out of VG free space|no capacity annotation", fixes.for_add_on),
        Variant(
            r"Fargate [pP]rofile.*execution role",
            fixes.run(
                "Check that the Fargate profile's pod execution role exists, has "
                "AmazonEKSFargatePodExecutionRolePolicy, "
                "and is in the cluster's access entries or aws-auth.",
                kubectl("get", "configmap", "aws-auth", namespace="kube-system", output="yaml"),
            ),
        ),
        Variant(
            r"not supported on Fargate",
            fixes.describe_pod("Remove what Fargate does not support, or keep the pod out of the Fargate profile."),
        ),
        Variant(
            r"Fargate [pP]rofile|[fF]argate profile|Your AWS account",
            fixes.describe_pod(
                "Mend what the message names in the Fargate profile or the account. Then delete the pod: "
                "Fargate does not try it again."
            ),
        ),
        Variant(
            r"cannot align (?:container|pod)|invalid node topology data",
            fixes.run(
                "No NUMA zone has room for the pod. Make it smaller, or check the topology updater.",
                kubectl("get", "noderesourcetopologies"),
            ),
        ),
    ),
)

_CAUSES = (
    NO_NODES,
    RefusalCause(
        "cordoned",
        "Pods wait for cordoned nodes",
        wordings=(r"node\.kubernetes\.io/unschedulable|were unschedulable|NodeUnschedulable",),
        filter=Filter.NODE_UNSCHEDULABLE,
        nodes_are="cordoned",
        fixes=fixes.for_cordon,
        muted_by_maintenance=True,
    ),
    RefusalCause(
        "node_not_ready",
        "Pods wait for nodes that are not ready",
        wordings=(
            r"node\.(?:alpha\.)?kubernetes\.io/(?:not-?ready|unreachable|network-unavailable)",
            r"were not ready|had unknown conditions|had unavailable network|NodeNotReady",
        ),
        filter=Filter.TAINT_TOLERATION,
        nodes_are="not ready",
        fixes=fixes.run(
            "Bring the nodes back: their Conditions say whether the kubelet or the network plugin is at fault.",
            kubectl("describe", "nodes"),
        ),
    ),
    RefusalCause(
        "node_pressure",
        "Pods wait for nodes that are under pressure",
        wordings=(
            r"node\.kubernetes\.io/(?:\w+-pressure|out-of-disk)|had \w+ pressure|out of disk space",
            r"NodeUnder\w+Pressure|NodeOutOfDisk",
        ),
        filter=Filter.TAINT_TOLERATION,
        nodes_are="under disk, memory or PID pressure",
        fixes=fixes.for_pressure("Free disk, memory or process ids on the nodes"),
        variants=(
            Variant(
                r"disk[- ]pressure|DiskPressure|out.of.disk|OutOfDisk",
                fixes.for_pressure("Free disk space or inodes on the nodes (unused images, logs), or enlarge the disk"),
                "under disk pressure",
            ),
            Variant(
                r"memory[- ]pressure|MemoryPressure",
                fixes.for_pressure("Free memory on the nodes, starting with pods that use more than they request"),
                "under memory pressure",
            ),
            Variant(
                r"pid[- ]pressure|PIDPressure",
                fixes.for_pressure("Stop the pod that leaks processes, and set the kubelet's podPidsLimit"),
                "short of process ids",
            ),
        ),
    ),
    RefusalCause(
        "taint",
        "A taint keeps pods off the nodes",
        wordings=(r"untolerated taint|had taints?\b|PodToleratesNodeTaints|did not tolerate",),
        filter=Filter.TAINT_TOLERATION,
        nodes_are="tainted",
        fixes=fixes.for_taint,
    ),
    RefusalCause(
        "too_many_pods",
        "The nodes are at their pod limit",
        wordings=(r"Too many pods|Insufficient pods\b|pod number exceeded",),
        filter=Filter.NODE_RESOURCES_FIT,
        nodes_are="at the pod limit",
        fixes=fixes.node_columns(
            "Add a node, or raise the kubelet's maxPods as far as the network plugin has addresses.",
            "PODS:.status.allocatable.pods",
        ),
        fixes_if_pinned=fixes.on_its_node("Move a pod off that node, or raise its kubelet's maxPods"),
        queues_batch_pods=True,
        cured_by_a_new_node=True,
    ),
    RefusalCause(
        "insufficient_resources",
        "No node has room for the pods",
        wordings=(
            r"^Insufficient \S|resource fit failed|enough resources?: |no instance type|nodes with enough resources",
            r"exceeds? limits for (?:nodepool|provisioner)|node limits have been exhausted",
            # KAI and YuniKorn.
            r"enough of mig profile|available in a single node|No node in the \S+ \S+ has|due to pod overhead",
            r"waiting for cluster resources",
        ),
        filter=Filter.NODE_RESOURCES_FIT,
        nodes_are="short of resources",
        fixes=fixes.for_resources,
        variants=(
            Variant(
                r"Insufficient vpc\.amazonaws\.com/pod-eni",
                fixes.node_columns(
                    "A pod with a security group needs one branch interface. Add nodes of a type that supports "
                    "trunking (the t family does not), and check that aws-node has ENABLE_POD_ENI=true.",
                    r"ENIS:.status.allocatable.vpc\.amazonaws\.com/pod-eni",
                ),
            ),
            Variant(
                r"Insufficient vpc\.amazonaws\.com/PrivateIPv4Address",
                fixes.run(
                    "A Windows pod needs one address. Add a Windows node, and check that enable-windows-ipam is true.",
                    kubectl("get", "configmap", "amazon-vpc-cni", namespace="kube-system", output="yaml"),
                ),
            ),
        ),
        fixes_if_pinned=fixes.on_its_node(
            "Move other pods off that node, lower this pod's requests, or raise its priority"
        ),
        queues_batch_pods=True,
        cured_by_a_new_node=True,
    ),
    RefusalCause(
        "gang",
        "A group of pods cannot start together",
        wordings=(
            r"\bgang\b|pod ?group|Coscheduling|sibling pods|minAvailable",
            r"can possibly be ass\w+ to|queue resource quota|queue \S+ is overused|optimistic rejection",
            r"minCount|placements are available|no feasible placements|pod with pgName|resource gap: "
            r"|rejection in Unreserve",
        ),
        filter=Filter.OTHER,
        fixes=fixes.run_in_namespace(
            "The group starts only when all its members fit. Free capacity or quota, or lower its minimum size.",
            "describe",
            "podgroups",
        ),
        queues_all_pods=True,
    ),
    RefusalCause(
        "resource_claim",
        "Pods cannot get the devices that they claim",
        wordings=(
            r"resource ?claim|DynamicResources|allocate all claims|allocat\w+ devices|device class",
            r"resource class|cannot fit resource|resource driver|DRA (?:requests|limits|overhead)",
        ),
        filter=Filter.DYNAMIC_RESOURCES,
        variants=(
            Variant(
                r"(?:device|resource) class \S+ does not exist",
                fixes.run(
                    "Install the DRA driver that brings this class, or correct the claim's deviceClassName.",
                    kubectl("get", "deviceclasses"),
                ),
            ),
            Variant(
                r"pod level (?:request|limit) for",
                fixes.show_pod(
                    "Raise the pod-level resources to cover its containers and its claims.", ".spec.resources"
                ),
            ),
        ),
        fixes=fixes.run_in_namespace(
            "Check that the claim's device class exists, and that its driver runs and has free devices.",
            "describe",
            "resourceclaims",
        ),
    ),
    RefusalCause(
        "volume_limit",
        "The nodes cannot attach more volumes",
        wordings=(r"max volume count|MaxVolumeCount|CSI driver is not installed",),
        filter=Filter.NODE_VOLUME_LIMITS,
        nodes_are="at the volume limit",
        fixes=fixes.run("Add a node, or use a node type that attaches more volumes.", kubectl("describe", "csinodes")),
        variants=(
            Variant(
                r"CSI driver is not installed",
                fixes.run(
                    "Get that driver's node plugin running on the nodes: its DaemonSet must select and tolerate them.",
                    kubectl("describe", "csinodes"),
                ),
                "without the volume's CSI driver",
            ),
        ),
        fixes_if_pinned=fixes.on_its_node("Move a pod with a volume off that node"),
    ),
    RefusalCause(
        "volume_missing",
        "A volume or its claim does not exist",
        wordings=(
            r"persistentvolume(?:claim)? \S+ (?:not found|is being deleted)|non-existent (?:pv|persist)",
            r"was not created for pod|storageclass\S* \S+ not found|could not find v1\.Persistent",
            r"PersistentVolume(?:Claim)? had no (?:pv )?name",
        ),
        filter=Filter.VOLUME_BINDING,
        fixes=fixes.describe_claim("Create {claim} or its volume again, or correct the name in the pod."),
    ),
    RefusalCause(
        "volume_conflict",
        "No node can use the pod's volume",
        wordings=(r"volume node affinity|PersistentVolume's node aff|VolumeNodeAffinityConflict",),
        filter=Filter.VOLUME_BINDING,
        other_filters={
            r"no available disk|ReadWriteOncePod|NoDiskConflict": Filter.VOLUME_RESTRICTIONS,
            r"no available volume zone|NoVolumeZoneConflict": Filter.VOLUME_ZONE,
        },
        nodes_are="unable to use the volume",
        fixes=fixes.describe_claim(
            "Make room on a node that can reach the volume of {claim}, or stop the pod that holds it."
        ),
    ),
    RefusalCause(
        "volume_unbound",
        "A claim has no volume",
        wordings=(
            r"unbound (?:immediate|Persistent)|available persistent volumes|enough free storage",
            r"ephemeral volume controller|VolumeBindingMode not set|Claim is not bound",
            r"binding volumes: |VolumeBindingNoMatch|\"VolumeBinding\"",
        ),
        filter=Filter.VOLUME_BINDING,
        fixes=fixes.describe_claim(
            "Find out why {claim} has no volume: its storage class, or that class's provisioner."
        ),
    ),
    RefusalCause(
        "host_ports",
        "The pod's host port is taken",
        wordings=(r"free ports|PodFitsHostPorts",),
        filter=Filter.NODE_PORTS,
        nodes_are="using the host port already",
        fixes=fixes.show_pod(
            "Only one pod on a node can use a host port. Drop or change it, run fewer replicas, or add a node.",
            ".spec.containers[*].ports",
        ),
        fixes_if_pinned=fixes.on_its_node("Stop the pod that uses the host port on that node, or change the port"),
    ),
    RefusalCause(
        "topology_spread",
        "A spread constraint cannot be met",
        wordings=(r"topology spread",),
        filter=Filter.POD_TOPOLOGY_SPREAD,
        nodes_are="ruled out by topology spread",
        fixes=fixes.show_pod(
            "Make room in the emptiest domain, label the nodes that lack the topology key, or raise maxSkew.",
            ".spec.topologySpreadConstraints",
        ),
    ),
    RefusalCause(
        "node_selector",
        "No node matches the pod's selector",
        wordings=(
            # NodeAffinity says "pod affinity terms conflict", whatever that sounds like.
            r"node affinity|node selector|MatchNodeSelector|affinity terms conflict",
            r"requested labels|service affinity|incompatible requirements|satisfy plugin.*NodeAffinity",
        ),
        filter=Filter.NODE_AFFINITY,
        other_filters={r"requested node name|^HostName$": Filter.NODE_NAME, _FEATURES: Filter.OTHER},
        variants=(
            Variant(
                _FEATURES,
                fixes.node_columns(
                    "The pod uses a feature that these kubelets do not declare. "
                    "Upgrade them or turn on its feature gate, or remove it from the pod.",
                    "FEATURES:.status.declaredFeatures",
                ),
                "without a feature that the pod needs",
            ),
        ),
        nodes_are="ruled out by the node selector or affinity",
        fixes=fixes.for_selector,
        cured_by_a_new_node=True,
    ),
    RefusalCause(
        "pod_anti_affinity",
        "Anti-affinity keeps pods off the nodes",
        wordings=(r"(?<!affinity/)anti-affinity",),
        filter=Filter.INTER_POD_AFFINITY,
        nodes_are="ruled out by pod anti-affinity",
        fixes=fixes.show_pod(
            "Add a node in a domain that is still free, run fewer replicas, or make the anti-affinity preferred.",
            ".spec.affinity.podAntiAffinity",
        ),
        fixes_if_pinned=fixes.on_its_node("Move the pod that it conflicts with, or make the anti-affinity preferred"),
    ),
    RefusalCause(
        "pod_affinity",
        "Pods cannot run beside the pods that they need",
        wordings=(r"pod affinity|MatchInterPodAffinity",),
        filter=Filter.INTER_POD_AFFINITY,
        nodes_are="ruled out by pod affinity",
        fixes=fixes.show_pod(
            "Start the pods that it must run beside, or make that affinity preferred.", ".spec.affinity.podAffinity"
        ),
    ),
    RefusalCause(
        "bind_failed",
        "Pods cannot be bound to their node",
        wordings=(r"running (?:Pre)?Bind plugin|Binding rejected|pods/binding|/pods/[^/\s]+/binding",),
        filter=Filter.OTHER,
        fixes=fixes.run(
            "A node was found, but binding failed. Check the API server and any webhook that the message names.",
            kubectl("get", raw="/readyz?verbose"),
        ),
    ),
    RefusalCause(
        "extender",
        "A scheduler extender fails",
        wordings=(r"extender|\bPost \"?https?://(?!\S*/apis?/v1/)|^Failed \S+ with (?:URL|extender)",),
        filter=Filter.OTHER,
        fixes=fixes.for_extender,
    ),
    OTHER,
)
REFUSAL_CAUSES = {cause.name: cause for cause in _CAUSES}


def refusal_cause(name: str) -> RefusalCause:
    """A site rule's cause behaves like that of any plugin which is not known."""
    return REFUSAL_CAUSES.get(name, OTHER)


# The refusals that a new node can end. `other` stands in where only an autoscaler's words are known.
CURED_BY_A_NODE = (
    *("insufficient_resources", "too_many_pods", "no_nodes", "node_selector", "taint", "cordoned", "node_not_ready"),
    *("node_pressure", "host_ports", "pod_anti_affinity", "topology_spread", "volume_conflict", "volume_limit"),
    "other",
)
