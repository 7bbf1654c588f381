"""Clusters in which the scheduler expects a terminating pod's going to lower the skew, which it does not."""

from tests.placement import objects as make
from tests.placement.newer_features import PRIORITIES
from tests.placement.objects import ZONE

# By node, each pod as NAME:PRIORITY_CLASS, the oldest first. Those whose name starts with "leaving" are terminating.
LAYOUTS = {
    "another node": {"a": "vital:high leaving:low", "b": "old:low older:low"},
    "the same node": {"a": "old:low leaving:low", "b": "vital:high"},
    "no other victims": {"a": "vital:high leaving:low", "b": "critical:high"},
    "a running victim too": {"a": "vital:high old:low leaving:low", "b": "critical:high"},
    "twice": {"a": "vital:high leaving:low", "b": "old:middle leaving-too:middle"},
    "enough all the same": {"a": "leaving:low old:low", "b": "vital:high"},
}


class MiscountedCluster:
    """With fewer zones than `minDomains`, the target fits only a zone that has no pod like it."""

    has_deployment, devices, storage = False, (), ()

    def __init__(self, layout):
        self.objects = [make.node(name, {ZONE: name}) for name in layout]
        for node, pods in layout.items():
            for minute, (name, priority) in enumerate(each.split(":") for each in pods.split()):
                item = _pod(name, priority, on=node)
                item["status"]["startTime"] = f"2026-03-01T09:{minute:02d}:00Z"
                if name.startswith("leaving"):
                    item["metadata"]["deletionTimestamp"] = "2026-03-01T10:00:00Z"
                self.objects.append(item)
        self.target = _pod("target", "high", topologySpreadConstraints=[make.spread(ZONE, "web", minDomains=3)])
        self.spec = self.target["spec"]


def _pod(name, priority, **spec):
    return make.pod(name, labels={"app": "web"}, priorityClassName=priority, priority=PRIORITIES[priority], **spec)
