"""The image, run with the arguments, variables, volumes and security contexts that the chart gives its pods."""

import base64
import os
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from pipeline.stream.signing import Key
from tests.services.cache import run
from tests.services.control_plane import ControlPlane
from tests.services.image import Image
from tests.services.processes import CHECKOUT, LOOPBACK, free_port
from tests.sources.support import klog
from tests.system.deploy.support import Container

pytestmark = [
    pytest.mark.skipif(not os.environ.get("IMAGE"), reason="`make test-image` builds the image"),
    pytest.mark.timeout(1800),
]

PAGE_TOKEN = "the-token-of-the-fleet-page"
HUB_SECRET = "the-secret-from-which-each-key-is-derived"
SETTINGS = {"thresholds": {"pending_hold": 2}, "topics": {"partitions": 1}}


class Sandboxed(Container):
    def __init__(self, children, name, command, address):
        self.url = f"http://{address}"
        self._start = lambda: children.start(*command, name=name)
        self.child = self._start()

    @property
    def pid(self):
        """Of the container's first process. bubblewrap passes no signal on to it."""
        outer = self.child.process.pid
        return int(Path(f"/proc/{outer}/task/{outer}/children").read_text())

    @property
    def confinement(self):
        """As the kernel reports it: the user, the capabilities, no new privileges, and the root's mount option."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        mounts = map(str.split, Path(f"/proc/{self.pid}/mountinfo").read_text().splitlines())
        (root,) = (fields[5].split(",")[0] for fields in mounts if fields[4] == "/")
        capabilities = int(status["CapEff"], 16) | int(status["CapBnd"], 16)
        return int(status["Uid"].split()[1]), capabilities, int(status["NoNewPrivs"]), root

    def stop(self, how=signal.SIGTERM):
        if self.child.running:
            os.kill(self.pid, how)
        return self.child.wait()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield Image(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create_pod("orphan", schedulerName="nobody")
        yield cluster


@pytest.fixture
def install(image, helm, cluster, children, tmp_path_factory, request):
    """Installs a shape in a namespace of its name, and returns its running containers."""

    def install(shape, secrets, **values):
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shape}})
        metadata = {"name": "secrets", "namespace": shape}
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": secrets})
        where = ("--kubeconfig", cluster.admin_kubeconfig, "--namespace", shape)
        helm("install", *where, "schedwatch", shape=shape, settings=SETTINGS, **values)
        lists = (cluster.get("apps/v1", kind, None, shape)["items"] for kind in ("Deployment", "DaemonSet"))
        return dict(start_pod(shape, each["spec"]["template"]["spec"]) for items in lists for each in items)

    def start_pod(namespace, spec):
        (container,) = spec["containers"]
        volumes = {volume["name"]: folder_with(files_of(namespace, volume)) for volume in spec["volumes"]}
        mounts = [
            (volumes[each["name"]], each["mountPath"], each.get("readOnly")) for each in container["volumeMounts"]
        ]
        variables = container.get("env", ())
        env = {each["name"]: each.get("value") or resolve(namespace, each["valueFrom"]) for each in variables}
        env["KUBECONFIG"] = "/account/kubeconfig"
        if spec["automountServiceAccountToken"]:
            mounts.append((folder_with(account_files(namespace, spec["serviceAccountName"])), "/account", True))
        address = f"{LOOPBACK}:{free_port()}"
        arguments = [address if word == "*:8080" else word for word in container["args"]]
        command = image.command(arguments, spec["securityContext"] | container["securityContext"], env, mounts)
        started = Sandboxed(children, container["name"], command, address)
        # A container would outlive a bubblewrap that is killed.
        request.addfinalizer(lambda: started.stop(signal.SIGKILL))
        return container["name"], started

    def account_files(namespace, name):
        config = yaml.safe_load(cluster.service_account_kubeconfig(namespace, name).read_text())
        config["clusters"][0]["cluster"]["certificate-authority"] = "/account/ca.crt"
        return {"kubeconfig": yaml.safe_dump(config), "ca.crt": cluster.authority.certificate.read_text()}

    def read_secret(namespace, name):
        data = cluster.get("v1", "Secret", name, namespace)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def resolve(namespace, source):
        if reference := source.get("secretKeyRef"):
            return read_secret(namespace, reference["name"])[reference["key"]]
        return {"spec.nodeName": "node-1"}[source["fieldRef"]["fieldPath"]]

    def files_of(namespace, volume):
        if "configMap" in volume:
            return cluster.get("v1", "ConfigMap", volume["configMap"]["name"], namespace)["data"]
        if "secret" in volume:
            return read_secret(namespace, volume["secret"]["secretName"])
        if volume.get("hostPath", {}).get("path") == "/var/log/pods":
            return {"kube-system_kube-scheduler-cp1_0a1b/kube-scheduler/0.log": klog("a line") + "\n"}
        return {}

    def folder_with(files):
        folder = tmp_path_factory.mktemp("volume")
        # The kubelet gives an emptyDir this mode.
        folder.chmod(0o777)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return install


def test_the_image_diagnoses_a_mounted_folder(image):
    mounts = [(CHECKOUT / "examples" / "apiserver-outage", "/input", True)]
    command = image.command(["diagnose", "--format=html", "/input"], {"readOnlyRootFilesystem": True}, {}, mounts)
    assert "apiserver_unreachable" in run(*command)


@pytest.mark.kubernetes
@pytest.mark.kafka
def test_standalone_alerts_and_serves_its_page(install, alertmanager):
    values = {"cluster": "alone", "alertmanager": [alertmanager.url], "page": {"tokenSecret": "secrets"}}
    (watch,) = install("standalone", {"token": PAGE_TOKEN}, **values).values()

    watch.wait_until_ready()
    assert watch.confinement == (65532, 0, 1, "ro")
    watch.child.wait_until(lambda: alertmanager.alerts(cluster="alone", cause="unknown_scheduler"))
    assert "alone" in watch.get("/", PAGE_TOKEN)
    state = Path(f"/proc/{watch.pid}/root/state")
    watch.child.wait_until(lambda: any(path.is_file() for path in state.rglob("*")), "its state to be written")
    assert watch.stop() == 0


@pytest.mark.kubernetes
@pytest.mark.kafka
def test_a_hub_alerts_for_an_agent(install, kafka, alertmanager):
    both = {"kafka": {"brokers": [kafka.address]}, "signing": {"secret": "secrets"}}
    secrets = {"token": PAGE_TOKEN, "secret": HUB_SECRET}
    hub = install("hub", secrets, alertmanager=[alertmanager.url], page={"tokenSecret": "secrets"}, **both)
    hub["process"].wait_until_ready()
    key = str(Key.derive(HUB_SECRET, "member", 1))
    containers = hub | install("agent", {"key": key}, cluster="member", nodeLogs={"enabled": True}, **both)

    for container in containers.values():
        container.wait_until_ready()
    expected = dict.fromkeys(("process", "notify", "serve", "collector"), (65532, 0, 1, "ro"))
    assert {name: each.confinement for name, each in containers.items()} == expected | {"node-logs": (0, 0, 1, "ro")}
    hub["notify"].child.wait_until(lambda: alertmanager.alerts(cluster="member", cause="unknown_scheduler"))
    hub["serve"].child.wait_until(lambda: "member" in hub["serve"].get("/", PAGE_TOKEN))
    logs = containers["node-logs"]
    logs.child.wait_until(lambda: "schedwatch_sent_lines_total 1.0" in logs.get("/metrics"))
    assert [each.stop() for each in containers.values()] == [0] * 5
