"""A stand-in for the API server of a large cluster, which counts what it is asked and what it answers."""

import asyncio
import time
from collections import defaultdict
from datetime import UTC, datetime

import orjson
from aiohttp import web

from benchmarks.explain import listings, node, pending_pod
from tests.placement.objects import ZONE
from tests.services.processes import LOOPBACK
from tests.services.real_cluster import workload

WORKLOADS, REVISIONS = 3000, 3
# How often a kubelet reports a status that has not changed.
_NODE_REPORT_SECONDS = 300
_IMAGES = [
    {"names": [f"registry.example.com/app-{n}@sha256:{n:064}", f"registry.example.com/app-{n}:1.0"], "sizeBytes": 10**8}
    for n in range(25)
]


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def controller(kind, number):
    revision, app = divmod(number, WORKLOADS)
    name = f"app-{app}" if kind == "Deployment" else f"app-{app}-{7 - revision}d68cdddd8"
    replicas = 0 if revision else 50
    item = workload(kind, name, "shop", replicas=replicas, requests={"cpu": "300m", "memory": "1Gi"})
    settings = [{"name": f"SETTING_{index}", "value": f"{number:040}"} for index in range(20)]
    item["spec"]["template"]["spec"]["containers"][0]["env"] = settings
    if kind == "ReplicaSet":
        item["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": f"app-{app}", "controller": True}]
    return item | {"status": {"observedGeneration": 1, "replicas": replicas, "availableReplicas": replicas}}


class LargeCluster:
    def __init__(self, nodes):
        self._nodes = nodes
        self._listings = listings(nodes) | {
            "nodes": (nodes, self._node),
            "deployments": (WORKLOADS, lambda number: controller("Deployment", number)),
            "replicasets": (WORKLOADS * REVISIONS, lambda number: controller("ReplicaSet", number)),
            "daemonsets": (0, None),
            "pending pods": (0, None),
        }
        # By resource: its changes, each as a line of a watch. A resource version is an index.
        self._changes = defaultdict(list)
        self._lost_at = None
        self._counts = {"requests": 0, "bytes": 0, "watches": 0}

    async def report_nodes(self):
        for turn in range(10**9):
            self._change("nodes", "MODIFIED", self._node(turn % self._nodes))
            await asyncio.sleep(_NODE_REPORT_SECONDS / self._nodes)

    async def control(self, request):
        match request.match_info["action"]:
            case "refuse":
                self._change("pending pods", "ADDED", pending_pod(0))
            case "lose-zone":
                self._lost_at = now()
                for number in range(0, self._nodes, 3):
                    self._change("nodes", "MODIFIED", self._node(number))
        return web.json_response(self._counts)

    async def answer(self, request):
        self._counts["requests"] += 1
        resource = request.path.rpartition("/")[2]
        if resource == "pods" and "status.phase" not in request.query.get("fieldSelector", ""):
            resource = "pending pods" if request.path == "/api/v1/pods" else "scheduler pods"
        if "watch" in request.query:
            return await self._watch(request, resource)
        # Only groups that are not built in are asked for by name.
        if request.path == f"/apis/{resource}":
            return web.json_response({"code": 404}, status=404)
        count, make_item = self._listings.get(resource, (0, None))
        start = int(request.query.get("continue", 0))
        end = min(start + int(request.query.get("limit", 0)), count)
        metadata = {"resourceVersion": str(len(self._changes[resource])), "continue": str(end) if end < count else ""}
        body = orjson.dumps({"metadata": metadata, "items": list(map(make_item, range(start, end)))})
        self._counts["bytes"] += len(body)
        return web.Response(body=body)

    async def _watch(self, request, resource):
        await (response := web.StreamResponse()).prepare(request)
        sent, ends = int(request.query["resourceVersion"]), time.monotonic() + int(request.query["timeoutSeconds"])
        self._counts["watches"] += 1
        try:
            while time.monotonic() < ends:
                lines = self._changes[resource][sent:]
                sent += len(lines)
                self._counts["bytes"] += sum(map(len, lines))
                await response.write(b"".join(lines))
                await asyncio.sleep(0.25)
        except ConnectionError:
            pass
        self._counts["watches"] -= 1
        return response

    def _change(self, resource, change, item):
        item["metadata"]["resourceVersion"] = str(len(self._changes[resource]) + 1)
        self._changes[resource].append(orjson.dumps({"type": change, "object": item}) + b"\n")

    def _node(self, number):
        item = node(number)
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now()}
        if self._lost_at and item["metadata"]["labels"][ZONE] == "zone-0":
            ready |= {"status": "Unknown", "lastTransitionTime": self._lost_at}
            taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule", "timeAdded": self._lost_at}
            item["spec"]["taints"] = [*item["spec"].get("taints", []), taint]
        item["status"] |= {"conditions": [ready], "images": _IMAGES}
        return item


def serve(nodes, port):
    async def application():
        cluster, served = LargeCluster(nodes), web.Application()
        served.router.add_post("/control/{action}", cluster.control)
        served.router.add_get("/{path:.*}", cluster.answer)
        served[web.AppKey("reports")] = asyncio.create_task(cluster.report_nodes())
        return served

    web.run_app(application(), host=LOOPBACK, port=port, print=None, access_log=None, shutdown_timeout=1)
