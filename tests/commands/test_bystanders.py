"""A healthy object, or another program's log, changes no alert of any case."""

import json
import random
import shutil

import pytest

from tests.commands import described as text
from tests.commands.running import RECORDED, inputs_of, run

_LONG_AGO = "2015-01-01T00:00:00Z"
_HEADER = "E0101 00:00:0{}.000001       1 "
_OTHER_LOG = "".join(
    f"{_HEADER.format(second)}{line}\n"
    for second, line in enumerate(
        [
            'reflector.go:150] Failed to watch *v1.Pod: pods is forbidden: User "system:serviceaccount:tools:metrics" '
            'cannot list resource "pods" in API group "" at the cluster scope',
            'reflector.go:150] Failed to watch *v1.Node: Get "https://api/api/v1/nodes": connect: connection refused',
            'run.go:74] "command failed" err="unknown flag: --port"',
            "server.go:9] leaderelection lost",
        ]
    )
)


def _item(kind, name, version="v1", **fields):
    metadata = {"name": name, "namespace": "quiet", "uid": name, "creationTimestamp": _LONG_AGO}
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})


_HEALTHY_POD = text.pod("calm-7d9c8b6f54-x2x4q", on="calm", state=text.CRASHED).replace("shop", "quiet")
BYSTANDERS = {
    "pod.json": _item("Pod", "calm", spec={"nodeName": "calm"}, status={"phase": "Running"}),
    "deployment.json": _item(
        "Deployment", "calm", "apps/v1", spec={"replicas": 1}, status={"replicas": 1, "availableReplicas": 1}
    ),
    "claim.json": _item("PersistentVolumeClaim", "calm", spec={"volumeName": "calm"}, status={"phase": "Bound"}),
    "longhorn.json": _item("Node", "calm", "longhorn.io/v1beta2", spec={"allowScheduling": True}),
    "pod.txt": _HEALTHY_POD,
    "deployments.txt": "NAME   READY   UP-TO-DATE   AVAILABLE   AGE\ncalm   1/1     1            1           9d\n",
    "logs/calm/main.log": _OTHER_LOG + text.PANIC,
    "logs/calm/previous.log": _OTHER_LOG,
    "session.txt": f"~$ kubectl logs -n tools calm-0\n{_OTHER_LOG}~$ kubectl describe pod\n{_HEALTHY_POD}",
    "trace.txt": text.PANIC,
    "client.txt": "ApiException: (403)\nReason: Forbidden\n",
}


def alerts(*paths):
    found = run("diagnose", *paths, "--format=json").diagnoses
    return sorted(
        (each["kind"], each["cause"], each["severity"], str(each["subject"])) for each in found if each["alerting"]
    )


def with_bystanders(folder, names):
    shutil.rmtree(folder, ignore_errors=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(BYSTANDERS[name])
    return folder


@pytest.mark.parametrize("case", sorted(path.name for path in RECORDED.iterdir() if path.is_dir()))
def test_bystanders_change_no_alert(case, tmp_path):
    chosen = random.Random(case).sample(sorted(BYSTANDERS), 6)
    assert alerts(*inputs_of(case), with_bystanders(tmp_path / "more", chosen)) == alerts(*inputs_of(case))
