"""More that a random cluster can stress: devices, priorities, and what came with Kubernetes 1.35 to 1.37."""

from tests.placement import devices as dra
from tests.placement import objects as make
from tests.placement.objects import STORAGE, ZONE

PRIORITIES = {"low": -10, "middle": 100, "high": 1000, "polite": 1000}
ACCELERATOR = "example.com/accelerator"

_ATTRIBUTES = f'device.attributes["{dra.DRIVER}"]'
_MEMORY = f'device.capacity["{dra.DRIVER}"].memory'
_SELECTORS = [
    f'{_ATTRIBUTES}.model == "a100"',
    f'{_ATTRIBUTES}.model in ["h100", "l4"] && {_ATTRIBUTES}.numa < 1',
    f'{_ATTRIBUTES}["model"].upperAscii().matches("^[AH]1")',
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0',
    f'{_MEMORY}.isGreaterThan(quantity("42e9").add(quantity("1Gi")))',
    f'{_MEMORY} == quantity("24576Mi")',
    f'{_ATTRIBUTES}.driverVersion.isLessThan(semver("1.10.0"))',
    f"{_ATTRIBUTES}.driverVersion.minor() == 10",
    f"cel.bind(gpu, {_ATTRIBUTES}, has(gpu.fast) && gpu.fast)",
    f"{_ATTRIBUTES}.?fast.orValue(false) == false",
    '!has(device.attributes["other.example.com"].model)',
    f'{_ATTRIBUTES}.exists(name, name == "fast")',
]
_BROKEN = {"key": "example.com/broken", "value": "ecc", "effect": "NoSchedule"}


def since(minor):
    """The first version that has the feature switched on."""

    def mark(feature):
        feature.since = minor
        return feature

    return mark


class NewerFeatures:
    """A part of RandomCluster. `devices` are created in their order, after the pods."""

    def _device(self, name, **fields):
        fast = {"fast": self._chance(0.7)} if self._chance(0.5) else {}
        return dra.device(
            name,
            model=self._any("a100", "h100", "l4"),
            numa=self._any(0, 1),
            memory=self._any("24Gi", "40Gi", "80Gi"),
            version=self._any("1.2.0", "1.10.0", "1.10.0-rc.1"),
            fields=fields,
            **fast,
        )

    def _equip(self, *, busy=0.4, most=4):
        """Only one feature of a cluster sets up its devices."""
        if self.devices:
            return False
        self.devices.append(dra.device_class("gpu"))
        self.devices.append(dra.device_class("large", dra.OF_DRIVER, f'{_MEMORY}.isGreaterThan(quantity("30Gi"))'))
        for node in self._most_nodes():
            name = node["metadata"]["name"]
            devices = [self._device(f"gpu-{number}") for number in range(self._random.randint(1, most))]
            self.devices.append(dra.resource_slice(name, devices))
            if taken := [each["name"] for each in devices if self._chance(busy)]:
                self.devices.append(dra.allocated(f"of-{name}", name, *taken))
        return True

    def _slices(self):
        return [item for item in self.devices if item["kind"] == "ResourceSlice"]

    def _request(self, *counts):
        selectors = self._random.sample(_SELECTORS, self._any(0, 1, 1, 2))
        return dra.asking(self._any(*counts), *selectors, of_class=self._any("gpu", "gpu", "large"))

    def _claim(self, *requests, name="wanted", **more):
        self.devices.append(dra.resource_claim(name, *requests, **more))
        self.spec["resourceClaims"] = self.spec.get("resourceClaims", []) + dra.claiming(name)

    def device_counts(self):
        if self._equip():
            self._claim(dra.asking(self._any(2, 3, 4, None)))

    def device_selectors(self):
        if self._equip(busy=0.2):
            self._claim(self._request(1, 2, 2, None))

    def device_alternatives(self):
        if self._equip():
            self._claim([self._request(3, 4), self._request(2, 2, None)])
            if self._chance(0.5):
                self._claim(self._request(1), name="second")

    def device_constraints(self):
        if self._equip(busy=0.15):
            rule = self._any("matchAttribute", "distinctAttribute" if self.minor >= 36 else "matchAttribute")
            constraint = {rule: f"{dra.DRIVER}/{self._any('numa', 'model', 'fast', 'driverVersion')}"}
            constraint |= self._any({}, {}, {"requests": ["request-0"]})
            self._claim(dra.asking(self._any(2, 3)), self._request(1), constraints=[constraint])

    def admin_access(self):
        """A monitor may have devices that others use, and does not keep others from them."""
        if not self._equip(busy=0.5, most=3):
            return
        for item in self._slices():
            if self._chance(0.4):
                node = item["spec"]["nodeName"]
                self.devices.append(dra.allocated(f"monitor-{node}", node, "gpu-0", adminAccess=True))
                self.devices[-1]["spec"]["devices"]["requests"][0]["exactly"]["adminAccess"] = True
        for name in self._random.sample(["wanted", "second"], self._any(1, 2)):
            watches = self._chance(0.7)
            self._claim(dra.asking(self._any(1, 2, 3, None), **{"adminAccess": True} if watches else {}), name=name)

    def absent_device_class(self):
        if self._equip():
            absent = dra.asking(of_class="gpus")
            self._claim(self._any(absent, [dra.asking(), absent]))

    def claim_allocated_elsewhere(self):
        if self._equip(busy=0):
            name = self._any("gone", self.nodes[0]["metadata"]["name"])
            self.devices.append(dra.allocated("wanted", name, "gpu-0"))
            self.devices[-1]["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
            self.spec["resourceClaims"] = dra.claiming("wanted")

    def device_pools(self):
        if not self._equip(busy=0.6, most=2):
            return
        for item in self._slices():
            pool = item["spec"]["pool"]
            if self._chance(0.3):
                pool["resourceSliceCount"] = 2
            elif self._chance(0.4):
                stale = [self._device(f"old-{number}") for number in range(3)]
                self.devices.append(dra.resource_slice(pool["name"], stale, name=f"old-{pool['name']}", generation=0))
        in_zone = make.node_terms([make.expression(ZONE, "In", self._any("a", "d"))])
        self.devices.append(dra.resource_slice("fabric", [self._device("far")], nodeSelector=in_zone))
        self._claim(dra.asking(self._any(2, 3)))

    @since(37)
    def device_taints(self):
        if not self._equip(busy=0.1, most=2):
            return
        for item in self._slices():
            if self._chance(0.3):
                spec = {"deviceSelector": {"pool": item["spec"]["pool"]["name"]}, "taint": _BROKEN}
                self.devices.append(
                    {"apiVersion": dra.API, "kind": "DeviceTaintRule", "metadata": item["metadata"], "spec": spec}
                )
                continue
            for each in item["spec"]["devices"]:
                each["taints"] = [_BROKEN | {"effect": self._any("NoSchedule", "NoExecute", "NoExecute", "None")}]
        toleration = self._any({"key": "other", "operator": "Exists"}, _BROKEN | {"value": self._any("ecc", "fan")})
        self._claim(dra.asking(self._any(1, 2), tolerations=[toleration]))

    @since(36)
    def partitions(self):
        if self.devices:
            return
        self.devices.append(dra.device_class("gpu"))
        for node in self._most_nodes():
            name = node["metadata"]["name"]
            parts = [
                self._device(
                    f"part-{index}", consumesCounters=[{"counterSet": "card", "counters": {"slots": {"value": size}}}]
                )
                for index, size in enumerate("7432")
            ]
            counters = [{"name": "card", "counters": {"slots": {"value": "7"}}}]
            self.devices.append(dra.resource_slice(name, parts, slices=2))
            self.devices.append(dra.resource_slice(name, [], name=f"{name}-card", slices=2, sharedCounters=counters))
            if self._chance(0.85):
                self.devices.append(
                    dra.allocated(f"of-{name}", name, self._any("part-0", "part-1", "part-2", "part-3"))
                )
        self._claim(dra.asking(self._any(1, 2, 2)))

    @since(36)
    def shared_devices(self):
        if not self._equip(busy=0, most=1):
            return
        policies = [
            {},
            {"requestPolicy": {"default": "8Gi", "validRange": {"min": "8Gi", "step": "8Gi", "max": "16Gi"}}},
            {"requestPolicy": {"default": "10Gi", "validValues": ["10Gi", "20Gi"]}},
        ]
        for number, item in enumerate(self._slices()):
            name, (only,) = item["spec"]["pool"]["name"], item["spec"]["devices"]
            only |= {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "24Gi"} | self._any(*policies)}}
            share = {
                "shareID": f"00000000-0000-4000-8000-{number:012d}",
                "consumedCapacity": {"memory": self._any("8Gi", "10Gi", "16Gi")},
            }
            self.devices.append(dra.allocated(f"of-{name}", name, "gpu-0", **share))
        sizes = [{"capacity": {"requests": {"memory": size}}} for size in ("7Gi", "9Gi", "13Gi", "17Gi")]
        self._claim(*(dra.asking(**self._any({}, *sizes)) for _ in range(self._any(1, 2))))

    @since(36)
    def extended_resource_by_class(self):
        if not self._equip():
            return
        self.devices[0]["spec"]["extendedResourceName"] = ACCELERATOR
        self.nodes[-1]["status"]["allocatable"][ACCELERATOR] = self._any("0", "1", "2")
        resource = self._any(ACCELERATOR, ACCELERATOR, "deviceclass.resource.kubernetes.io/large")
        self.spec["containers"].append(make.container("worker", **{resource: self._any("2", "3")}))

    @since(36)
    def declared_features(self):
        rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
        self.spec["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
        for node in self.nodes:
            if self._chance(0.15):
                node["status"]["declaredFeatures"] = ["RestartAllContainersOnContainerExits"]

    @since(37)
    def missing_driver(self):
        driver = "strict.example.com"
        spec = {"preventPodSchedulingIfMissing": self._chance(0.9)}
        self.storage.append({"apiVersion": STORAGE, "kind": "CSIDriver", "metadata": {"name": driver}, "spec": spec})
        self._mount("strict", make.volume("pv-strict", driver=driver), make.claim("strict", volume="pv-strict"))
        if not any(item["kind"] == "CSINode" for item in self.storage):
            for node in self.nodes[1:]:
                self.storage.append(
                    make.csi_node(node["metadata"]["name"], self._any(driver, *["other.example.com"] * 5), 5)
                )

    def pod_level_limits(self):
        if "initContainers" not in self.spec and "resources" not in self.spec:
            self.spec["resources"] = {"limits": {"cpu": self._any("4", "16"), "memory": self._any("7Gi", "16Gi")}}

    def resizes(self):
        def amounts():
            return {"cpu": self._any("100m", "500m", "1200m")}

        for node in self.nodes:
            item = self._resident(node)
            item["spec"]["containers"] = [make.container(name, **amounts()) for name in ("first", "second")]
            common = {"image": "pause", "imageID": "", "ready": True, "restartCount": 0}
            states = [
                {"name": name, "resources": {"requests": amounts()}, "allocatedResources": amounts()} | common
                for name in ("first", "second")
            ]
            item["status"] = {"phase": "Running", "containerStatuses": states}
            if self._chance(0.3):
                item["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
            if self.minor >= 36 and self._chance(0.3):
                item["spec"]["resources"] = {"requests": {"cpu": "2400m"}}
                held = {"cpu": self._any("1", "3")}
                item["status"] |= {"resources": {"requests": held}, "allocatedResources": held}
            self.pods.append(item)
        if "resources" not in self.spec:
            self.spec["containers"][0]["resources"]["requests"]["cpu"] = self._any("1500m", "2", "2500m")

    def priorities(self):
        """The pod may preempt. The start times that break ties are given last, to all pods."""
        self.spec["priorityClassName"] = self._any("middle", "high", "high", "high", "polite")
        self._any(self.crowding, self.crowding, self.crowding, self.anti_affinity, self.pod_limit)()
        for item in self.pods:
            if self._chance(0.6):
                item["spec"]["priorityClassName"] = self._any("low", "middle", "middle", "high")
        if self._chance(0.5):
            spec = {"selector": {"matchLabels": {"app": self._any("web", "db")}}, "minAvailable": 1}
            budget = {
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": {"name": "app", "namespace": "shop"},
            }
            self.storage.append(budget | {"spec": spec, "status": {"disruptionsAllowed": self._any(0, 1)}})

    def urgent(self):
        """Beside other features, whose blockers preemption may or may not lift."""
        self.spec["priorityClassName"] = "high"
        self._any(self.spread, self.repelled, self.device_counts, self.affinity, self.resources)()
