"""A small random cluster and a pod for it. Each seed stresses one feature, and mixes in others by chance."""

import random

from tests.placement import objects as make
from tests.placement.newer_features import NewerFeatures
from tests.placement.objects import HOST, REQUIRED, STORAGE, ZONE

NAMESPACES = {
    "shop": {"team": "retail", "resource.kubernetes.io/admin-access": "true"},
    "batch": {"team": "data"},
    "tools": {"team": "retail"},
}
RUNTIME_CLASS, OVERHEAD = "sandbox", {"cpu": "250m", "memory": "120Mi"}
DRIVER = "disks.example.com"
GPU = "example.com/gpu"

_ZONES = ("a", "b", "c")
_APPS = ("web", "db", "cache")
_CPUS = ("100m", "0.25", ".5", "750000u", "1", "1e0", "1500m", "2", "3.2")
_MEMORIES = ("128Mi", "0.5Gi", "700M", "1e9", "1048576Ki", "1500000k", "2147483648", "3G", "1.3Gi")
_TAINTS = [
    make.taint("dedicated", "batch"),
    make.taint("dedicated", "db", "NoExecute"),
    make.taint("spot"),
    make.taint("old", effect="PreferNoSchedule"),
    make.taint("node-role.kubernetes.io/control-plane"),
    make.taint("node.kubernetes.io/not-ready"),
    make.taint("node.kubernetes.io/disk-pressure"),
]
_TOLERATIONS = [
    {"key": "dedicated", "value": "batch"},
    {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
    {"key": "spot", "operator": "Equal", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    {"operator": "Exists", "effect": "NoSchedule"},
]
_EXPRESSIONS = [
    ("disk", "In", "ssd"),
    ("disk", "In", "sdd", "nvme"),
    ("disk", "NotIn", "hdd", "ssd"),
    ("disk", "DoesNotExist"),
    ("ingress", "Exists"),
    ("rank", "Gt", "6"),
    ("rank", "Lt", "2"),
    (ZONE, "In", "a", "d"),
    (ZONE, "NotIn", "a", "b"),
]


class RandomCluster(NewerFeatures):
    """`objects` are to be created in their order, and `target` last."""

    def __init__(self, seed, minor=37):
        self._random, self.minor = random.Random(seed), minor
        available = features_of(minor)
        turn, index = divmod(seed, len(available))
        focus, mixing = available[index], (0, 0.02, 0.04, 0.06)[turn % 4]
        features = [feature for feature in available if feature is focus or self._chance(mixing)]
        self.nodes = [self._node(f"node-{number}") for number in range(self._random.randint(2, 6))]
        self.pods = [self._resident(node) for node in self.nodes for _ in range(self._random.randint(0, 3))]
        self.storage, self.devices = [], []
        self.target = make.pod("target", labels={"app": "web", "version": "2"}, requests={"cpu": "100m"}, volumes=[])
        self.spec = self.target["spec"]
        self.spec["affinity"] = {}
        for feature in features:
            feature(self)
        if "priorityClassName" in self.spec:
            for item, minute in zip(self.pods, self._random.sample(range(600), len(self.pods)), strict=True):
                item["status"]["startTime"] = f"2026-03-01T{minute // 60:02d}:{minute % 60:02d}:00Z"
        for node in self.nodes:
            node["status"]["nodeInfo"] = {"kubeletVersion": f"v1.{minor}.0"}
        self.has_deployment = self._chance(0.5)

    @property
    def objects(self):
        return [*self.nodes, *self.storage, *self.pods, *self.devices]

    def _chance(self, share):
        return self._random.random() < share

    def _any(self, *choices):
        return self._random.choice(choices)

    def _most_nodes(self):
        return [node for node in self.nodes if self._chance(0.9)]

    def _node(self, name):
        choices = {ZONE: _ZONES, "disk": ("ssd", "hdd"), "rank": tuple("13579")}
        labels = {key: self._any(*values) for key, values in choices.items() if self._chance(0.85)}
        return make.node(
            name,
            labels,
            taints=self._random.sample(_TAINTS, self._any(0, 0, 0, 0, 0, 0, 1, 2)),
            cordoned=self._chance(0.08),
            cpu=self._any("2", "3920m", "4"),
            memory=self._any("4Gi", "6e9", "7901540Ki"),
            pods=str(self._any(3, 110, 110, 110, 110)),
            **{"ephemeral-storage": "10G", GPU: self._any("0", "1", "2")},
        )

    def _resident(self, node, *, namespace=None, app=None, **spec):
        item = make.pod(
            f"pod-{self._random.getrandbits(32):x}",
            on=node["metadata"]["name"],
            namespace=namespace or self._any("shop", *NAMESPACES),
            labels={"app": app or self._any(*_APPS), "version": self._any("1", "2", "2")},
            owner=self._any("ReplicaSet/other", "ReplicaSet/other", "DaemonSet/agent", None),
            requests={"cpu": self._any(*_CPUS[:5]), "memory": self._any(*_MEMORIES[:5])},
            **spec,
        )
        if self._chance(0.08):
            item["status"]["phase"] = self._any("Succeeded", "Failed")
        elif self._chance(0.08):
            item["metadata"]["deletionTimestamp"] = "soon"
        return item

    def _demanding(self, item):
        def requests():
            amounts = {"cpu": self._any(*_CPUS), "memory": self._any(*_MEMORIES)}
            amounts |= {GPU: self._any("1", "2")} if self._chance(0.15) else {}
            return amounts | ({"ephemeral-storage": self._any("4Gi", "9.5Gi")} if self._chance(0.2) else {})

        spec = item["spec"]
        spec["containers"][0]["resources"] = make.container(**requests())["resources"]
        spec["containers"] += [make.container("second", **requests())] if self._chance(0.4) else []
        spec["initContainers"] = [
            make.container(f"init-{number}", sidecar=self._chance(0.5), **requests())
            for number in range(self._any(0, 1, 3))
        ]
        if self._chance(0.3):
            spec["runtimeClassName"] = RUNTIME_CLASS

    def cordons(self):
        for node in self._most_nodes():
            node["spec"]["unschedulable"] = True
        self.spec["tolerations"] = self._random.sample(_TOLERATIONS, self._any(0, 0, 1))

    def taints(self):
        for node in self._most_nodes():
            node["spec"]["taints"] = self._random.sample(_TAINTS, self._any(1, 2, 3))
        self.spec["tolerations"] = self._random.sample(_TOLERATIONS, self._any(0, 1, 2))

    def selector(self):
        pairs = [("disk", "ssd"), ("Disk", "ssd"), ("disk", "SSD"), ("ingress", "true"), (ZONE, "d"), (HOST, "node-1")]
        self.spec["nodeSelector"] = dict(self._random.sample(pairs, self._any(1, 2)))

    def node_affinity(self):
        terms = [self._random.sample(_EXPRESSIONS, self._any(1, 2, 3)) for _ in range(self._any(1, 2))]
        self.spec["affinity"] |= make.node_affinity(*([make.expression(*each) for each in term] for term in terms))

    def pinned(self):
        self.spec["affinity"] |= make.only_on(self._any("node-0", "node-0", "node-1", "gone"))
        self.spec["containers"][0]["resources"]["requests"]["cpu"] = "3"

    def host_ports(self):
        def port():
            address = self._any({}, {}, {}, {"hostIP": "192.0.2.1"}, {"hostIP": "192.0.2.2"})
            return {"containerPort": 80, "hostPort": 8080, "protocol": self._any(*["TCP"] * 9, "UDP")} | address

        self.spec["containers"][0]["ports"] = [port()]
        for node in self._most_nodes():
            holder = make.container("holder", ports=[port()], sidecar=self._chance(0.8))
            self.pods.append(self._resident(node, initContainers=[holder]))
            if self._chance(0.6):
                holder.pop("restartPolicy", None)
                self.pods[-1]["spec"] |= {"initContainers": [], "containers": [holder]}

    def resources(self):
        # The API server refuses a pod whose containers ask for more than its own `resources`.
        for item in [
            self.target,
            *(item for item in self.pods if self._chance(0.4) and "initContainers" not in item["spec"]),
        ]:
            if "resources" not in item["spec"]:
                self._demanding(item)

    def crowding(self):
        self.spec["containers"][0]["resources"]["requests"] |= {"cpu": "1900m", "memory": "2.5Gi"}
        self.pods += [self._resident(node) for node in self.nodes for _ in range(4)]

    def pod_level_resources(self):
        if "initContainers" not in self.spec:
            self.spec["resources"] = {"requests": {"cpu": self._any("3", "3.5"), "memory": self._any("3Gi", "7Gi")}}
        self.pods.append(self._resident(self._any(*self.nodes), resources={"requests": {"cpu": "2"}}))

    def pod_limit(self):
        for node in self._most_nodes():
            node["status"]["allocatable"]["pods"] = self._any("1", "2")
            self.pods.append(self._resident(node))

    def _mount(self, name, *storage):
        self.storage += storage
        self.spec["volumes"] += make.mounting(name)

    def broken_claim(self):
        lost = make.claim("data", volume="nowhere") | {"status": {"phase": "Lost"}}
        leaving = make.claim("data")
        leaving["metadata"] |= {"deletionTimestamp": "soon", "finalizers": ["example.com/hold"]}
        self._mount("data", *self._any([], [lost], [leaving], [make.claim("data", volume="nowhere")]))

    def unbound_claim(self):
        self.storage.append(make.storage_class("now", DRIVER, "Immediate"))
        if self._chance(0.25):
            template = {"spec": make.claim("scratch", storage_class="now")["spec"]}
            self.spec["volumes"].append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})
        else:
            self._mount("new", make.claim("new", storage_class=self._any("now", "now", "absent", "")))

    def volume_affinity(self):
        near = self._any({ZONE: "a"}, {ZONE: "d"}, {HOST: "node-0"}, {HOST: "gone"}, {ZONE: "b", "disk": "ssd"})
        self._mount("near", make.volume("pv-near", near=near), make.claim("near", volume="pv-near"))

    def volume_zone(self):
        labels = {self._any(ZONE, "failure-domain.beta.kubernetes.io/zone"): self._any("a", "d", "c__d")}
        self._mount("zoned", make.volume("pv-zoned", labels=labels), make.claim("zoned", volume="pv-zoned"))

    def single_writer(self):
        mode = "ReadWriteOncePod"
        self._mount("own", make.volume("pv-own", mode=mode), make.claim("own", volume="pv-own", mode=mode))
        holder = self._resident(self._any(*self.nodes), namespace="shop", volumes=make.mounting("own"))
        # A DaemonSet would want the claim on every node.
        holder["metadata"].pop("ownerReferences", None)
        self.pods.append(holder)

    def shared_disk(self):
        def disk():
            iscsi = {"targetPortal": "192.0.2.9:3260", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}
            return {"name": "disk", "iscsi": iscsi | {"readOnly": self._chance(0.3)}}

        self.spec["volumes"].append(disk())
        self.pods += [self._resident(node, volumes=[disk()]) for node in self._most_nodes()]

    def attach_limit(self):
        self._mount("csi", make.volume("pv-csi", driver=DRIVER), make.claim("csi", volume="pv-csi"))
        for node in self.nodes:
            name = node["metadata"]["name"]
            self.storage += [make.csi_node(name, DRIVER, self._any(1, 1, 1, 1, 2)), make.volume(name, driver=DRIVER)]
            if self._chance(0.6):
                self.storage.append(make.claim(name, volume=name))
                self.pods.append(self._resident(node, namespace="shop", volumes=make.mounting(name)))
            else:
                spec = {"attacher": DRIVER, "nodeName": name, "source": {"persistentVolumeName": name}}
                attachment = {"apiVersion": STORAGE, "kind": "VolumeAttachment", "metadata": {"name": name}}
                self.storage.append(attachment | {"spec": spec})

    def local_volumes(self):
        self.storage.append(make.storage_class("local", "kubernetes.io/no-provisioner"))
        for name in ("first", "second")[: self._any(1, 2)]:
            selector = {"selector": {"matchLabels": {"speed": "high"}}} if self._chance(0.3) else {}
            self._mount(name, make.claim(name, storage_class="local", size=self._any("5Gi", "8Gi"), **selector))
        for number in range(4):
            item = make.volume(
                f"local-{number}",
                near={HOST: self._any(*self.nodes)["metadata"]["name"]},
                labels={"speed": self._any("high", "low")},
                storage_class="local",
                size=self._any("2Gi", "6Gi", "10Gi"),
                mode=self._any("ReadWriteOnce", "ReadWriteOnce", "ReadOnlyMany"),
                volumeMode=self._any("Filesystem", "Filesystem", "Block"),
            )
            self.storage.append(item | {"status": {"phase": self._any("Available", "Available", "Released")}})

    def provisioning(self):
        topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": [self._any("a", "b", "d"), "c"]}]}]
        item = make.claim("made", storage_class="later")
        if self._chance(0.1):
            item["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = "node-1"
        driver = {"apiVersion": STORAGE, "kind": "CSIDriver", "metadata": {"name": DRIVER}}
        self._mount("made", item, driver | {"spec": {"storageCapacity": True}})
        self.storage.append(make.storage_class("later", DRIVER, allowedTopologies=self._any(topologies, [], [])))
        for zone in _ZONES:
            metadata = {"name": zone, "namespace": "tools"}
            room = {
                "capacity": self._any("1Gi", "4Gi", "4.9Gi", "4.9Gi", "5Gi"),
                "nodeTopology": {"matchLabels": {ZONE: zone}},
            }
            room |= {"maximumVolumeSize": "4Gi"} if self._chance(0.3) else {}
            capacity = {"apiVersion": STORAGE, "kind": "CSIStorageCapacity", "metadata": metadata}
            self.storage.append(capacity | room | {"storageClassName": "later"})

    def spread(self):
        options = [
            {"minDomains": self._any(2, 4, 9)},
            {"maxSkew": 2},
            {"nodeAffinityPolicy": self._any("Honor", "Ignore")},
            {"nodeTaintsPolicy": self._any("Honor", "Ignore")},
            {"matchLabelKeys": ["version"]},
            {"labelSelector": self._any({}, {"matchExpressions": [make.expression("app", "In", "web", "db")]})},
        ]
        self.spec["topologySpreadConstraints"] = [
            make.spread(key, "web") | {k: v for option in options if self._chance(0.3) for k, v in option.items()}
            for key in self._any([ZONE], [HOST], [ZONE, HOST], [HOST], [HOST, "disk"])
        ]
        for node in self.nodes[1:]:
            self.pods += [self._resident(node, namespace="shop", app="web") for _ in range(self._any(1, 2))]
        self.nodes[0]["spec"]["taints"] = [make.taint("spot")]

    def spread_over_rare_label(self):
        self.spread()
        self.spec["topologySpreadConstraints"].append(make.spread("rack", "web"))
        for node in self.nodes[: self._any(1, 2)]:
            node["metadata"]["labels"]["rack"] = self._any("left", "right")

    def _term(self, app):
        by_team = {"namespaceSelector": {"matchLabels": {"team": self._any("retail", "data")}}}
        scope = self._any({}, {}, {"namespaces": ["batch", "shop"]}, {"namespaceSelector": {}}, by_team)
        keys = self._any({}, {}, {}, {"matchLabelKeys": ["version"]}, {"mismatchLabelKeys": ["version"]})
        return make.term(self._any(HOST, ZONE, ZONE), app, **scope, **keys)

    def affinity(self):
        self.spec["affinity"]["podAffinity"] = {
            REQUIRED: [self._term(self._any(*_APPS)) for _ in range(self._any(1, 2))]
        }

    def anti_affinity(self):
        self.spec["affinity"] |= make.avoiding(*(self._term(app) for app in _APPS[: self._any(1, 2)]))
        self.pods += [self._resident(node, namespace="shop", app="web") for node in self._most_nodes()]

    def repelled(self):
        for node in [*self._most_nodes(), *self._most_nodes()]:
            self.pods.append(self._resident(node, namespace="shop", affinity=make.avoiding(self._term("web"))))


def features_of(minor):
    methods = (vars(RandomCluster) | vars(NewerFeatures)).items()
    features = [method for name, method in methods if callable(method) and not name.startswith("_")]
    return [feature for feature in features if getattr(feature, "since", 0) <= minor]
