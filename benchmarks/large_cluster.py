"""A stand-in for the API server of a large cluster, which counts what it is asked and what it answers."""

import asyncio
import gzip
import time
from collections import defaultdict
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

import orjson
from aiohttp import web

from benchmarks.explain import PODS_ON_A_NODE, listings, node, pending_pod, running_pod
from benchmarks.stored_objects import stored
from connectors.sources.kubernetes.client import PAGE_SIZE
from tests.placement.objects import ZONE
from tests.services.processes import LOOPBACK
from tests.services.real_cluster import workload

WORKLOADS, REVISIONS = 3000, 3
NEW_PODS_A_SECOND = 100
# How often a kubelet reports a status that has not changed.
_NODE_REPORT_SECONDS = 300
# Each pod changes this often, which makes 50 changes a second among 150,000.
_POD_CHANGE_SECONDS = 3000
# The bytes of JSON that kube-apiserver 1.34 was measured to list in a second, on a core of the same machine.
_LISTED_IN_A_SECOND = 43e6
_LEAST_COMPRESSED = 128 << 10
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


class Page(NamedTuple):
    body: bytes
    # The size of its JSON, which is more than that of a compressed body.
    size: int


def pages_of(total, make_item):
    """In the order of their keys, and compressed as kube-apiserver does it."""
    names = [make_item(number)["metadata"]["name"] for number in range(total)]
    order = sorted(range(total), key=names.__getitem__)
    for index, start in enumerate(range(0, total or 1, PAGE_SIZE), 1):
        items = [stored(make_item(number)) for number in order[start : start + PAGE_SIZE]]
        metadata = {"resourceVersion": "0", "continue": str(index) if start + PAGE_SIZE < total else ""}
        kind = items[0]["kind"] if items else ""
        text = orjson.dumps({"kind": f"{kind}List", "metadata": metadata, "items": items})
        yield Page(gzip.compress(text, compresslevel=1) if len(text) > _LEAST_COMPRESSED else text, len(text))


class LargeCluster:
    def __init__(self, nodes):
        self._nodes = nodes
        self._lost_at = None
        self._is_churning = False
        self._pods = nodes * PODS_ON_A_NODE
        lists = listings(nodes) | {
            "nodes": (nodes, self._node),
            "pods": (self._pods, running_pod),
            "deployments": (WORKLOADS, lambda number: controller("Deployment", number)),
            "replicasets": (WORKLOADS * REVISIONS, lambda number: controller("ReplicaSet", number)),
            "daemonsets": (0, None),
        }
        # The pages are made beforehand, so that making them takes no core from the collector.
        self._pages = {resource: list(pages_of(*listing)) for resource, listing in lists.items()}
        # By resource: its changes, each as a line of a watch. A resource version is an index.
        self._changes = defaultdict(list)
        self._counts = {"requests": 0, "pages": 0, "bytes": 0, "JSON": 0, "watches": 0}

    async def keep_changing(self):
        for second in count():
            for turn in range(*(each * self._nodes // _NODE_REPORT_SECONDS for each in (second, second + 1))):
                self._change("nodes", "MODIFIED", self._node(turn % self._nodes))
            for turn in range(*(each * self._pods // _POD_CHANGE_SECONDS for each in (second, second + 1))):
                self._change("pods", "MODIFIED", running_pod(turn % self._pods))
            if self._is_churning:
                self._churn(second)
            await asyncio.sleep(1)

    def _churn(self, second):
        """Pods are created and placed at once. A watch of pending pods sees a binding as a deletion."""
        for number in range(second * NEW_PODS_A_SECOND, (second + 1) * NEW_PODS_A_SECOND):
            pod = running_pod(number % self._pods)
            pod["metadata"] |= {"name": f"{pod['metadata']['name']}{number}", "creationTimestamp": now()}
            node_name = pod["spec"].pop("nodeName")
            for change in ("ADDED", "DELETED"):
                self._change("pods", change, pod | {"status": {"phase": "Pending"}})
            where = {key: pod["metadata"][key] for key in ("name", "namespace")}
            event = {"kind": "Event", "metadata": where | {"creationTimestamp": now()}, "type": "Normal"}
            event |= {"involvedObject": where | {"kind": "Pod"}, "reason": "Scheduled", "lastTimestamp": now()}
            event["message"] = f"Successfully assigned {where['namespace']}/{where['name']} to {node_name}"
            self._change("events", "ADDED", event | {"source": {"component": "default-scheduler"}})

    async def control(self, request):
        match request.match_info["action"]:
            case "refuse":
                self._change("pods", "ADDED", pending_pod(0))
                self._pages["pending pods"] = list(pages_of(1, pending_pod))
                self._pages["pods"][-1:] = [_with_item(self._pages["pods"][-1], stored(pending_pod(0)))]
            case "churn":
                self._is_churning = True
            case "lose-zone":
                self._lost_at = now()
                for number in range(0, self._nodes, 3):
                    self._change("nodes", "MODIFIED", self._node(number))
            case "renew-node-list":
                self._pages["nodes"] = list(pages_of(self._nodes, self._node))
        return web.json_response(self._counts)

    async def answer(self, request):
        self._counts["requests"] += 1
        resource = request.path.rpartition("/")[2]
        if resource == "pods" and request.path != "/api/v1/pods":
            resource = "scheduler pods"
        is_of_pending = request.query.get("fieldSelector") == "spec.nodeName="
        if "watch" in request.query:
            return await self._watch(request, resource, is_of_pending)
        # Only groups that are not built in are asked for by name.
        if request.path == f"/apis/{resource}":
            return web.json_response({"code": 404}, status=404)
        if not (pages := self._pages.get("pending pods" if is_of_pending else resource)):
            return web.json_response({"metadata": {"resourceVersion": str(len(self._changes[resource]))}, "items": []})
        page = pages[int(request.query.get("continue", 0))]
        await asyncio.sleep(page.size / _LISTED_IN_A_SECOND)
        self._counts["pages"] += 1
        self._count(len(page.body), page.size)
        return web.Response(body=page.body, headers={"Content-Encoding": "gzip"} if len(page.body) < page.size else {})

    async def _watch(self, request, resource, is_of_pending):
        await (response := web.StreamResponse()).prepare(request)
        sent, ends = int(request.query["resourceVersion"]), time.monotonic() + int(request.query["timeoutSeconds"])
        # A list stands for the present, although its pages are older.
        sent = sent or len(self._changes[resource])
        self._counts["watches"] += 1
        try:
            while time.monotonic() < ends:
                lines = self._changes[resource][sent:]
                sent += len(lines)
                text = b"".join(line for line in lines if not is_of_pending or b'"nodeName"' not in line)
                self._count(len(text), len(text))
                await response.write(text)
                await asyncio.sleep(0.25)
            await response.write(_line("BOOKMARK", {"metadata": {"resourceVersion": str(sent)}}))
        except ConnectionError:
            pass
        self._counts["watches"] -= 1
        return response

    def _count(self, sent, of_json):
        self._counts["bytes"] += sent
        self._counts["JSON"] += of_json

    def _change(self, resource, change, item):
        item["metadata"]["resourceVersion"] = str(len(self._changes[resource]) + 1)
        self._changes[resource].append(_line(change, stored(item)))

    def _node(self, number):
        item = node(number)
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now()}
        if self._lost_at and item["metadata"]["labels"][ZONE] == "zone-0":
            ready |= {"status": "Unknown", "lastTransitionTime": self._lost_at}
            taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule", "timeAdded": self._lost_at}
            item["spec"]["taints"] = [*item["spec"].get("taints", []), taint]
        item["status"] |= {"conditions": [ready], "images": _IMAGES}
        return item


def _line(change, item):
    return orjson.dumps({"type": change, "object": item}, option=orjson.OPT_APPEND_NEWLINE)


def _with_item(page, item):
    listed = orjson.loads(gzip.decompress(page.body) if len(page.body) < page.size else page.body)
    text = orjson.dumps(listed | {"items": [*listed["items"], item]})
    return Page(text, len(text))


def serve(nodes, port):
    async def application():
        cluster, served = LargeCluster(nodes), web.Application()
        served.router.add_post("/control/{action}", cluster.control)
        served.router.add_get("/{path:.*}", cluster.answer)
        served[web.AppKey("changes")] = asyncio.create_task(cluster.keep_changing())
        return served

    web.run_app(application(), host=LOOPBACK, port=port, print=None, access_log=None, shutdown_timeout=1)
