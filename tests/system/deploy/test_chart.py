"""The Helm chart: installed on a real API server, and its containers' commands run as they would be in their pods."""

import asyncio
import base64
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
import yaml

from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_topic
from pipeline.stream.signing import Key
from tests.services import deploy_tools
from tests.services.cache import run
from tests.services.control_plane import ApiError, ControlPlane
from tests.services.kafka import Kafka
from tests.services.kubelet import Kubelet
from tests.services.processes import CHECKOUT
from tests.sources.support import klog
from tests.stream.harness import run_schedwatch
from tests.system.deploy.support import Container

# Each component, and its role in deploy/kafka-acls.sh, which is also its user.
ROLES = {"collector": "collect", "nodeLogs": "collect", "process": "process", "notify": "notify", "serve": "serve"}
ROLES |= {"relay": "relay"}
MONITORED = {"monitoring": {"serviceMonitor": True, "prometheusRule": True, "dashboard": True}}
SOME_KAFKA = {"kafka": {"brokers": ["kafka:9092"]}, "page": {"behindProxy": True}}
PAGE_TOKEN = "the-token-of-the-fleet-page"
HUB_SECRET = "the-secret-from-which-each-key-is-derived"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster, Kubelet(cluster) as kubelet:
        pod = kubelet.add_pod()
        pod.restart()
        pod.write(klog("a line"))
        yield cluster


@pytest.fixture
def install(helm, cluster, children, tmp_path):
    """Installs a release in a namespace of that Pod Security level, and returns its running containers."""

    def install(namespace, level, **values):
        labels = {"pod-security.kubernetes.io/enforce": level}
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})
        secrets = {role: {"password": f"{role}-secret"} for role in ROLES.values()} | {"page": {"token": PAGE_TOKEN}}
        is_hub = values.get("shape") == "hub"
        secrets["signing"] = {"secret": HUB_SECRET} if is_hub else {"key": str(Key.derive(HUB_SECRET, "charted", 1))}
        for name, data in secrets.items():
            secret = {"metadata": {"name": name, "namespace": namespace}, "stringData": data}
            cluster.create({"apiVersion": "v1", "kind": "Secret"} | secret)
        helm("install", "--kubeconfig", cluster.admin_kubeconfig, "--namespace", namespace, "schedwatch", **values)
        workloads = [
            each
            for kind in ("Deployment", "DaemonSet")
            for each in cluster.get("apps/v1", kind, None, namespace)["items"]
        ]
        return dict(start_pod(namespace, each["spec"]["template"]["spec"]) for each in workloads)

    def start_pod(namespace, spec):
        (container,) = spec["containers"]
        # Pod Security is enforced on pods, not on what would create them.
        pod = {"metadata": {"name": container["name"]}, "spec": spec}
        cluster.apiserver.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounts = {each["mountPath"]: mount(namespace, volumes[each["name"]]) for each in container["volumeMounts"]}
        env = {
            each["name"]: each.get("value") or resolve(namespace, each["valueFrom"])
            for each in container.get("env", ())
        }
        env["KUBECONFIG"] = str(tmp_path / "none")
        if spec["automountServiceAccountToken"]:
            assert cluster.get("v1", "ServiceAccount", spec["serviceAccountName"], namespace)
            env["KUBECONFIG"] = str(cluster.service_account_kubeconfig(namespace, spec["serviceAccountName"]))
        return container["name"], Container(
            children, container["name"], ["schedwatch", *container["args"]], env, mounts
        )

    def read_secret(namespace, name):
        data = cluster.get("v1", "Secret", name, namespace)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def resolve(namespace, source):
        if reference := source.get("secretKeyRef"):
            return read_secret(namespace, reference["name"])[reference["key"]]
        return {"spec.nodeName": "node-1"}[source["fieldRef"]["fieldPath"]]

    def mount(namespace, volume):
        files = {}
        if "configMap" in volume:
            files = cluster.get("v1", "ConfigMap", volume["configMap"]["name"], namespace)["data"]
        elif "secret" in volume:
            files = read_secret(namespace, volume["secret"]["secretName"])
        elif volume.get("hostPath", {}).get("path") == "/var/log/pods":
            files = {"kube-system_kube-scheduler-cp1_0a1b/kube-scheduler/0.log": klog("a line") + "\n"}
        folder = tmp_path / f"volume-{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return install


@pytest.fixture
def guarded_kafka(tmp_path_factory):
    """A broker that allows each user only what deploy/kafka-acls.sh gives its role."""
    users = " ".join(f'user_{role}="{role}-secret"' for role in set(ROLES.values()))
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": f"{module} required {users};",
    }
    env = os.environ | {"KAFKA_ACLS": str(deploy_tools.install_kafka_acls())}
    with Kafka(tmp_path_factory.mktemp("kafka"), listeners={"SASL": "SASL_PLAINTEXT"}, properties=properties) as broker:

        def grant(role):
            run(
                CHECKOUT / "deploy" / "kafka-acls.sh",
                role,
                f"User:{role}",
                "--bootstrap-server",
                broker.address,
                env=env,
            )

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(grant, set(ROLES.values())))
        shipped = ("--add", "--allow-principal", "User:relay", "--operation", "Read", "--topic", "shipped")
        run(env["KAFKA_ACLS"], "--bootstrap-server", broker.address, *shipped)
        asyncio.run(
            ensure_topic(Brokers([broker.address]), TopicSettings(telemetry="shipped", partitions=1), "telemetry")
        )
        yield broker


@pytest.mark.parametrize(
    "values",
    [
        {"rbac": {"openshift": True, "openshiftPolicy": "policy"}},
        {"shape": "agent", "cluster": "prod", "nodeLogs": {"enabled": True}} | SOME_KAFKA,
        {"shape": "hub", "alertmanager": ["http://alertmanager:9093"]} | SOME_KAFKA,
    ],
    ids=["standalone", "agent", "hub"],
)
def test_each_shape_passes_lint_and_carries_the_rules_that_apply_to_it(helm, values):
    helm("lint", "--strict", **values, **MONITORED)

    objects = {each["kind"]: each for each in yaml.safe_load_all(helm("template", **values, **MONITORED)) if each}
    groups = [group["name"] for group in objects["PrometheusRule"]["spec"]["groups"]]
    shape = values.get("shape", "standalone")
    assert groups == ["schedwatch", f"schedwatch-{shape}", *["schedwatch-objective-default"] * (shape != "agent")]
    selector = objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert selector.items() <= objects["Service"]["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"shape": "hub"}, "kafka/brokers"),
        ({"shape": "agent"} | SOME_KAFKA, "cluster"),
        (
            {"shape": "agent", "cluster": "a", "kafka": {"brokers": ["k:1"], "mechanism": "SCRAM-SHA-256"}},
            "signing.secret",
        ),
        ({"shape": "hub"} | SOME_KAFKA | {"page": {}}, "page.tokenSecret"),
        ({"process": {"replica": 3}}, "replica"),
        ({"monitoring": {"objectives": {"default": {"seconds": 200}}}}, "seconds"),
        ({"settings": {"kafka_security": {"password": "in the clear"}}}, "kafka_security"),
        (
            {"shape": "agent", "cluster": "a", "kafka": {"brokers": ["a:1"], "secretKeys": {"ca": "ca"}}},
            "needs kafka.secret",
        ),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, named):
    with pytest.raises(RuntimeError, match=named):
        helm("template", **values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, None),
        ({"page": {"tokenSecret": "page"}}, {"page_url": "http://localhost:8080"}),
        (
            {"page": {"behindProxy": True, "url": "https://ops.example/a"}, "settings": {"sinks": {"backlog": 5}}},
            {"page_url": "https://ops.example/a", "backlog": 5},
        ),
    ],
)
def test_alerts_link_to_the_page_if_one_is_served(helm, values, expected):
    (config,) = (each for each in yaml.safe_load_all(helm("template", **values)) if each["kind"] == "ConfigMap")
    assert yaml.safe_load(config["data"]["settings.yaml"]).get("sinks") == expected


@pytest.mark.parametrize(("values", "count"), [({}, 2), ({"notify": {"replicas": 3}}, 3)])
def test_a_hub_rolls_several_notifiers_and_spreads_them_over_nodes(helm, values, count):
    objects = yaml.safe_load_all(helm("template", shape="hub", **SOME_KAFKA, **values))
    (spec,) = (
        each["spec"] for each in objects if each["kind"] == "Deployment" and each["metadata"]["name"].endswith("notify")
    )
    assert (spec["replicas"], spec.get("strategy")) == (count, None)
    (spread,) = spec["template"]["spec"]["topologySpreadConstraints"]
    assert (spread["topologyKey"], spread["labelSelector"]) == ("kubernetes.io/hostname", spec["selector"])


def test_the_values_in_the_manual_are_accepted(helm):
    examples = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs" / "deploy.md").read_text(), re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        assert "SCHEDWATCH_KAFKA_SECURITY_PASSWORD_FILE" in helm("template", **yaml.safe_load(example))


def test_the_charts_role_is_the_one_that_is_shipped_as_a_file(helm):
    def rules(text):
        roles = [each for each in yaml.safe_load_all(text) if each and each["kind"] in ("Role", "ClusterRole")]
        return sorted(
            json.dumps([role["metadata"].get("namespace"), rule], sort_keys=True)
            for role in roles
            for rule in role["rules"]
        )

    files = "\n---\n".join(path.read_text() for path in (CHECKOUT / "deploy").glob("collector-rbac*.yaml"))
    assert rules(helm("template", rbac={"openshift": True, "openshiftPolicy": "scheduler-policy"})) == rules(files)


@pytest.mark.parametrize(
    ("setting", "resource"), [("explain", "resourceslices"), ("access_reviews", "subjectaccessreviews")]
)
def test_a_feature_that_is_switched_off_is_given_no_rights(helm, setting, resource):
    def granted(**values):
        (role,) = (each for each in yaml.safe_load_all(helm("template", **values)) if each["kind"] == "ClusterRole")
        return {name for rule in role["rules"] for name in rule["resources"]}

    without = granted(settings={"live": {setting: False}})
    assert resource in granted() - without
    assert {"events", "pods", "leases", "nodes", "deployments"} <= without


@pytest.mark.kubernetes
def test_standalone_runs_restricted_under_its_own_account(install, cluster):
    (watch,) = install("standalone", "restricted", cluster="prod", monitoring={"dashboard": True}).values()

    watch.child.wait_for_log("prod: following pods, leases, events and the log of kube-system/kube-scheduler-1")
    assert "keeping state in" in watch.child.log
    watch.wait_until_ready()
    with pytest.raises(HTTPError):
        watch.get("/")
    with pytest.raises(ApiError, match="violates PodSecurity"):
        cluster.create_pod("unrestricted", "standalone")
    kubeconfig = cluster.service_account_kubeconfig("standalone", "schedwatch")
    checked = run_schedwatch("check", "--kubeconfig", kubeconfig)
    assert (checked.returncode, "may not" in checked.stdout) == (0, False), checked.stdout
    for verb, resource in (("get", "secrets"), ("get", "pods/log"), ("delete", "pods")):
        resource, _, part = resource.partition("/")
        with pytest.raises(RuntimeError, match="\nno"):
            cluster.kubectl("auth", "can-i", verb, resource, f"--subresource={part}", kubeconfig=kubeconfig)


@pytest.mark.kubernetes
@pytest.mark.kafka
def test_a_hub_and_an_agent_work_with_no_more_than_their_kafka_acls(install, cluster, guarded_kafka, alertmanager):
    login = {"brokers": [guarded_kafka.addresses["SASL"]], "mechanism": "PLAIN", "secretKeys": {"password": "password"}}
    values = {component: {"username": role, "secret": role} for component, role in ROLES.items()} | {"kafka": login}
    values["settings"] = {"thresholds": {"pending_hold": 2}, "topics": {"partitions": 1}}
    values["settings"]["kafka_security"] = {"allow_cleartext_secret": True}
    values["page"], values["signing"] = {"tokenSecret": "page"}, {"secret": "signing"}
    values["relay"]["topics"] = ["shipped"]
    values["nodeLogs"]["enabled"] = True
    cluster.create_pod("orphan", schedulerName="nobody")

    hub = install("hub", "restricted", shape="hub", alertmanager=[alertmanager.url], **values)
    hub["process"].wait_until_ready()
    # Those that were quicker than the worker, which alone may create the topics, are restarted as their pods would be.
    for container in hub.values():
        container.wait_until_ready(restarts=3)
    agent = install("agent", "privileged", shape="agent", cluster="charted", **values)
    for container in (hub | agent).values():
        container.wait_until_ready()

    (alert,) = hub["notify"].child.wait_until(lambda: alertmanager.alerts(cluster="charted"))
    assert alert["labels"]["cause"] == "unknown_scheduler"
    assert alert["generatorURL"] == f"http://localhost:8080/?incident={alert['annotations']['id']}"
    hub["serve"].child.wait_until(lambda: "charted" in hub["serve"].get("/", PAGE_TOKEN))
    agent["node-logs"].child.wait_until(lambda: "schedwatch_sent_lines_total 1.0" in agent["node-logs"].get("/metrics"))
    assert [each.child.stop() for each in (hub | agent).values()] == [0] * 6
    assert [line for each in (hub | agent).values() for line in each.child.log.splitlines() if "Authoriz" in line] == []


@pytest.mark.parametrize("is_claimed", [False, True])
def test_the_state_of_watch_is_on_a_volume_that_one_pod_has_at_a_time(helm, is_claimed):
    rendered = yaml.safe_load_all(helm("template", watch={"storage": {"claim": is_claimed}}))
    objects = {each["kind"]: each for each in rendered}
    spec = objects["Deployment"]["spec"]
    (volume,) = (each for each in spec["template"]["spec"]["volumes"] if each["name"] == "state")
    if is_claimed:
        assert volume["persistentVolumeClaim"]["claimName"] == objects["PersistentVolumeClaim"]["metadata"]["name"]
        assert (
            spec["strategy"]["rollingUpdate"]["maxSurge"],
            spec["template"]["spec"]["securityContext"]["fsGroup"],
        ) == (0, 65532)
    else:
        assert (volume["emptyDir"], "PersistentVolumeClaim" in objects) == ({"sizeLimit": "1Gi"}, False)
