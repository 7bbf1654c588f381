"""Dumps of a real cluster, which RECORD=1 renews and test_recordings.py reads."""

import json
import os
import re
import time
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
IS_RECORDING = bool(os.environ.get("RECORD"))

_KINDS = "nodes,pods,events,leases,deployments,replicasets,daemonsets,poddisruptionbudgets"
_STATUS = ("kube-system", "cluster-autoscaler-status")


def record(cluster, name, *more_kinds, after=0):
    """Saves the objects as kubectl prints them, `after` seconds from now. Only nodes keep their managed fields."""
    if not IS_RECORDING:
        return
    time.sleep(after)
    kinds = ",".join([_KINDS, "configmaps", *more_kinds])
    dump = cluster.kubectl("get", kinds, "--all-namespaces", "--show-managed-fields", "--output=json")
    items = [item for item in json.loads(dump)["items"] if _is_wanted(item)]
    for item in items:
        if item["kind"] != "Node":
            item["metadata"].pop("managedFields", None)
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
    # Leases and events name the machine that ran the control plane.
    host = cluster.lease_holder().partition("_")[0]
    lines = re.sub(rf"(?<![A-Za-z0-9]){re.escape(host)}(?![A-Za-z0-9])", "cp-1", lines)
    (RECORDED / f"{name}.json").write_text(f'{{"apiVersion":"v1","kind":"List","items":[\n{lines}\n]}}\n')


def _is_wanted(item):
    return item["kind"] != "ConfigMap" or (item["metadata"]["namespace"], item["metadata"]["name"]) == _STATUS
