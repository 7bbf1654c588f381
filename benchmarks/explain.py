"""The time to explain a pod among 5,000 nodes, 150,000 pods and 40,000 devices, once they are loaded."""

import argparse
import gc
import time

import msgspec

from benchmarks.figures import note
from pipeline.placement.explanation import Explanation
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.pods import read_waiting
from tests.placement import devices as dra
from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE
from tests.services.real_cluster import workload

PODS_ON_A_NODE, DEVICES_ON_A_NODE = 30, 8
DRIVER = "disks.example.com"
LARGE = {"cpu": "6", "memory": "8Gi"}
TARGETS = {
    "too large for what is free": {"requests": LARGE},
    "mistyped selector": {"nodeSelector": {"pool": "Pool-3"}},
    "spread and anti-affinity": {
        "requests": LARGE,
        "nodeSelector": {"pool": "pool-3"},
        "topologySpreadConstraints": [make.spread(ZONE, "app-7"), make.spread(HOST, "app-7")],
        "affinity": make.avoiding(make.term(HOST, "app-8", namespaceSelector={}))
        | make.beside(make.term(ZONE, "app-9", namespaceSelector={})),
    },
    "a volume in one zone": {"requests": LARGE, "volumes": make.mounting("data-0")},
    "GPUs by claim": {"resourceClaims": dra.claiming("wanted")},
    "preemption": {"requests": LARGE, "priority": 1000},
    "a rollout of 50 replicas": {
        "requests": LARGE,
        "owner": "ReplicaSet/app-7-5c9f6b7d44",
        "topologySpreadConstraints": [make.spread(ZONE, "app-7")],
        "affinity": make.avoiding(make.term(HOST, "app-7")),
    },
    "a DaemonSet": {"requests": LARGE, "owner": "DaemonSet/agent", "affinity": make.only_on("node-2")},
}
# The worst case for the filters that count pods.
EVERY_POD = {"labelSelector": {"matchLabels": {"tier": "backend"}}}
AMONG_EVERY_POD = make.pod(
    requests=LARGE,
    priority=1000,
    topologySpreadConstraints=[make.spread(HOST, "", **EVERY_POD)],
    affinity=make.beside(make.term(HOST, "", **EVERY_POD)),
)
GPU = f'device.attributes["{dra.DRIVER}"]'
WANTED = dra.resource_claim(
    "wanted",
    dra.asking(2, f'{GPU}.model == "h100" && device.capacity["{dra.DRIVER}"].memory.isGreaterThan(quantity("32Gi"))'),
    constraints=[{"matchAttribute": f"{dra.DRIVER}/numa"}],
)


def node(number):
    labels = {ZONE: f"zone-{number % 3}", "pool": f"pool-{number % 20}", "rack": f"rack-{number // 40}"}
    labels |= {f"example.com/feature-{index}": "true" for index in range(20)}
    taints = [make.taint("dedicated", f"team-{number % 7}")] if number % 5 == 0 else []
    return make.node(f"node-{number}", labels, taints=taints, cordoned=number % 499 == 1, cpu="16", memory="64Gi")


def running_pod(number):
    """Of 3,000 workloads. A tenth of the pods have a label and a claim of their own, and a tenth avoid each other."""
    app = f"app-{number * 7919 % 3001}"
    labels = {"app": app, "pod-template-hash": "7d68cdddd8", "team": "retail", "tier": "backend"}
    spec = {"affinity": make.avoiding(make.term(HOST, app))} if number % 10 == 1 else {}
    if number % 10 == 0:
        labels["statefulset.kubernetes.io/pod-name"] = f"{app}-{number}"
        spec["volumes"] = make.mounting(f"data-{number // 10}")
    main = make.container(cpu=f"{300 + number % 11 * 20}m", memory="1Gi")
    main["env"] = [{"name": f"SETTING_{index}", "value": "x" * 40} for index in range(20)]
    return make.pod(
        f"{app}-7d68cdddd8-{number:06d}",
        on=f"node-{number // PODS_ON_A_NODE}",
        labels=labels,
        owner=f"ReplicaSet/{app}-7d68cdddd8",
        containers=[main, make.container("proxy", cpu="50m", memory="64Mi")],
        **spec,
    )


def pending_pod(number):
    spec = list(TARGETS.values())[number]
    item = make.pod(f"target{number}", labels={"app": "app-7"}, **spec)
    reason = "Insufficient cpu" if "requests" in spec else "node(s) didn't match Pod's node affinity/selector"
    reason = "cannot allocate all claims" if "resourceClaims" in spec else reason
    return make.refused(item, f"0/5000 nodes are available: 5000 {reason}.")


def resource_slice(number):
    """Each device has a serial number of its own, as real ones do."""
    common = {"model": ("h100", "a100")[number % 2], "brand": "example", "architecture": "x", "type": "gpu"}
    devices = [
        dra.device(f"gpu-{index}", uuid=f"GPU-{number}-{index}", index=index, numa=index // 4, **common)
        for index in range(DEVICES_ON_A_NODE)
    ]
    return dra.resource_slice(f"node-{number}", devices)


def resource_claim(number):
    """Two devices of each node are free, but not on one NUMA node."""
    if number == 0:
        return WANTED
    node, index = divmod(number - 1, DEVICES_ON_A_NODE - 2)
    holder = running_pod(node * PODS_ON_A_NODE + index)["metadata"]["name"]
    return dra.allocated(f"gpus-{number}", f"node-{node}", f"gpu-{index + 1}", holder=holder)


def controller(kind, name, target):
    spec = {key: value for key, value in TARGETS[target].items() if key != "owner"}
    spec |= {"affinity": {}} if kind == "DaemonSet" else {}
    return workload(kind, name, "shop", replicas=50, **spec) | {"status": {"observedGeneration": 1}}


def listings(nodes):
    """By the last word of their path: how many objects there are, and how to make each."""
    pods = nodes * PODS_ON_A_NODE
    return {
        "nodes": (nodes, node),
        "pods": (pods + len(TARGETS), lambda n: running_pod(n) if n < pods else pending_pod(n - pods)),
        "persistentvolumeclaims": (pods // 10, lambda n: make.claim(f"data-{n}", volume=f"pv-{n}")),
        "persistentvolumes": (pods // 10, lambda n: make.volume(f"pv-{n}", driver=DRIVER, near={ZONE: "zone-0"})),
        "csinodes": (nodes, lambda n: make.csi_node(f"node-{n}", DRIVER, 25)),
        "deviceclasses": (1, lambda _: dra.device_class()),
        "resourceslices": (nodes, resource_slice),
        "resourceclaims": (nodes * (DEVICES_ON_A_NODE - 2) + 1, resource_claim),
        "deployments": (1, lambda _: controller("Deployment", "app-7", "a rollout of 50 replicas")),
        "daemonsets": (1, lambda _: controller("DaemonSet", "agent", "a DaemonSet")),
    }


def time_explanations(nodes):
    inventory = Inventory(is_whole=True)
    for count, make_item in listings(nodes).values():
        for number in range(count):
            inventory.add(make_item(number))
    pods = {name: pending_pod(number) for number, name in enumerate(TARGETS)}
    for name, item in (pods | {"preemption among every pod": AMONG_EVERY_POD}).items():
        gc.collect()
        began = time.process_time()
        found = Explanation(inventory.snapshot(), read_waiting(item))
        seconds = time.process_time() - began
        print(f"{name:28} {seconds:5.2f} s of CPU  {found.fit}, {len(found.fixes)} fixes")
        note(f"{name}, CPU-s", seconds)
    time_survey(inventory)


def time_survey(inventory):
    """A thousand workloads wait for 20 full pools, and a tenth of them for any."""
    try:
        from pipeline.placement.pools.survey import PoolSurvey, refused_pods
    except ImportError:
        # The revision that this is compared with may be an older one.
        return
    for number in range(1000):
        selector = {"nodeSelector": {"pool": f"pool-{number % 20}"}} if number % 10 else {}
        item = make.pod(f"waiting{number}x", requests=LARGE, **selector)
        inventory.add(make.refused(item, "0/5000 nodes are available: 5000 Insufficient cpu."))
    began = time.process_time()
    report, checks, _ = PoolSurvey().look(inventory.snapshot(), time.time(), refused_pods(inventory.waiting()))
    seconds, size = time.process_time() - began, len(msgspec.json.encode(report))
    print(f"{len(checks)} workloads: {seconds:.2f} s of CPU, {len(report.blocks)} blocks in {size} bytes")
    note("a survey of the pools, CPU-s", seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    time_explanations(parser.parse_args().nodes)


if __name__ == "__main__":
    main()
