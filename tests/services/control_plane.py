"""A real etcd and kube-apiserver, and any number of real kube-schedulers. There is no kubelet or controller manager."""

import itertools
import json
import os
import ssl
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

import yaml

from tests.services.cache import run
from tests.services.kubernetes_programs import VERSION, install, minor_of
from tests.services.processes import LOOPBACK, Child, Service, clean_environment, free_port, is_listening

SCHEDULER_USER = "system:kube-scheduler"

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
_CLUSTER_SCOPED = {"Namespace", "Node", "ClusterRole", "ClusterRoleBinding", "PriorityClass", "PersistentVolume"}
_CLUSTER_SCOPED |= {"StorageClass", "CSINode", "CSIDriver", "VolumeAttachment", "CustomResourceDefinition"}
_CLUSTER_SCOPED |= {"RuntimeClass", "DeviceClass", "ResourceSlice", "DeviceTaintRule"}
_CLUSTER_SCOPED |= {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration"}


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Authority:
    """A certificate authority in a folder."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True)
        self._serials = itertools.count(2)
        self.certificate, self._key = self._folder / "ca.crt", self._folder / "ca.key"
        self._openssl(
            self.certificate,
            self._key,
            "/CN=test-ca",
            "basicConstraints=critical,CA:TRUE",
            "keyUsage=critical,keyCertSign",
        )

    def issue(self, name, groups=()):
        """The files of a certificate and its key, good for a client of this name and for a server on loopback."""
        serial = next(self._serials)
        certificate, key = self._folder / f"{serial}.crt", self._folder / f"{serial}.key"
        subject = "".join(
            f"/{field}=" + value.replace("/", r"\/")
            for field, value in [*(("O", group) for group in groups), ("CN", name)]
        )
        extensions = (f"subjectAltName=IP:{LOOPBACK},DNS:localhost", "extendedKeyUsage=serverAuth,clientAuth")
        self._openssl(certificate, key, subject, *extensions, signer=("-CA", self.certificate, "-CAkey", self._key))
        return certificate, key

    def _openssl(self, certificate, key, subject, *extensions, signer=()):
        additions = [word for extension in extensions for word in ("-addext", extension)]
        files = ("-config", os.devnull, "-out", certificate, "-keyout", key)
        run("openssl", "req", "-x509", "-days", 7, *_NEW_KEY, *files, "-subj", subject, *signer, *additions)


class Etcd(Service):
    def __init__(self, folder, programs):
        super().__init__(folder)
        self._programs = programs
        self._port = free_port()
        self.url, self._peer_url = f"http://{LOOPBACK}:{self._port}", f"http://{LOOPBACK}:{free_port()}"

    def command(self):
        return [
            self._programs / "etcd",
            f"--data-dir={self.folder / 'data'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self._peer_url}",
            f"--initial-advertise-peer-urls={self._peer_url}",
            f"--initial-cluster=default={self._peer_url}",
        ]

    def is_ready(self):
        return is_listening(self._port)


class ApiServer(Service):
    """`kill()` and `start()` make an outage. `request` is made as an administrator."""

    def __init__(self, folder, programs, etcd_url, authority, flags):
        super().__init__(folder)
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        certificate, key = authority.issue("kube-apiserver")
        self._command = [
            programs / "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            f"--cert-dir={self.folder}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={authority.certificate}",
            f"--requestheader-client-ca-file={authority.certificate}",
            "--requestheader-allowed-names=front-proxy",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            *flags,
        ]
        self._tls = ssl.create_default_context(cafile=authority.certificate)
        self._tls.load_cert_chain(*authority.issue("admin", ["system:masters"]))

    def command(self):
        return self._command

    def is_ready(self):
        try:
            # The default namespace appears a moment after the server calls itself ready.
            return self.request("GET", "/readyz") and self.request("GET", "/api/v1/namespaces/default")
        except (OSError, HTTPException, ApiError):
            return False

    def connect(self, timeout=30):
        return HTTPSConnection(LOOPBACK, self._port, context=self._tls, timeout=timeout)

    def request(self, method, path, body=None, content_type="application/json"):
        with closing(self.connect()) as connection:
            return send(connection, method, path, body, content_type)


def send(connection, method, path, body=None, content_type="application/json"):
    """One request on a connection that stays open."""
    connection.request(method, path, None if body is None else json.dumps(body), {"Content-Type": content_type})
    response = connection.getresponse()
    text = response.read().decode()
    if response.status >= 400:
        raise ApiError(response.status, text)
    return json.loads(text) if response.getheader("Content-Type") == "application/json" else text


class Scheduler(Child):
    """Newer versions start these log messages with a capital."""

    def wait_until_seeking_the_lease(self):
        self.wait_until(lambda: "attempting to acquire" in self.log.lower(), "it to seek the lease")

    def wait_until_leading(self):
        self.wait_until(lambda: "successfully acquired lease" in self.log.lower(), "it to take the lease")


class ControlPlane:
    """Objects are named as (apiVersion, kind, name, namespace); a namespace is ignored for cluster-scoped kinds."""

    # Both wait for controllers that do not run here.
    _admission_flags = ("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",)

    def __init__(self, folder, version=VERSION, *, apiserver_flags=()):
        self.folder = Path(folder)
        self.programs = install(version)
        self.minor = minor_of(version)
        self._numbers = itertools.count(1)
        self.authority = Authority(self.folder / "pki")
        self.etcd = Etcd(self.folder / "etcd", self.programs)
        flags = [*self._admission_flags, *apiserver_flags]
        self.apiserver = ApiServer(self.folder / "apiserver", self.programs, self.etcd.url, self.authority, flags)
        self.admin_kubeconfig = self.kubeconfig("admin", ["system:masters"])
        self.schedulers = []

    def __enter__(self):
        try:
            self.etcd.start()
            self.apiserver.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for child in filter(None, [*self.schedulers, self.apiserver.child, self.etcd.child]):
            child.kill()

    def kubeconfig(self, user, groups=(), *, context="test"):
        """A kubeconfig file with a client certificate for this user."""
        certificate, key = self.authority.issue(user, groups)
        return self.kubeconfig_with({"client-certificate": str(certificate), "client-key": str(key)}, context=context)

    def service_account_token(self, namespace, name, *, seconds=3600):
        """A token for this service account, which is created if it is absent."""
        if not self.get("v1", "ServiceAccount", name, namespace):
            self.create(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}}
            )
        path = api_path("v1", "ServiceAccount", name, namespace) + "/token"
        return self.apiserver.request("POST", path, {"spec": {"expirationSeconds": seconds}})["status"]["token"]

    def service_account_kubeconfig(self, namespace, name, *, context="test"):
        return self.kubeconfig_with({"token": self.service_account_token(namespace, name)}, context=context)

    def kubeconfig_with(self, credentials, *, context="test"):
        """A kubeconfig file with these fields as its user, such as a token or an exec plugin."""
        cluster = {"server": self.apiserver.url, "certificate-authority": str(self.authority.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": cluster}],
            "users": [{"name": context, "user": credentials}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }
        path = self.folder / f"kubeconfig-{next(self._numbers)}.yaml"
        path.write_text(yaml.safe_dump(config))
        return path

    def start_scheduler(self, *flags, kubeconfig=None, log_path=None):
        """Start a kube-scheduler, without waiting for it. A `log_path` that exists is appended to."""
        kubeconfig = kubeconfig or self.kubeconfig(SCHEDULER_USER)
        command = [
            self.programs / "kube-scheduler",
            *(
                f"--{flag}={kubeconfig}"
                for flag in ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
            ),
            f"--bind-address={LOOPBACK}",
            f"--secure-port={free_port()}",
            # Until 1.23 it also served plain HTTP on a fixed port.
            *(["--port=0"] if self.minor < 23 else []),
            *flags,
        ]
        self.schedulers.append(Scheduler(command, log_path or self.folder / f"scheduler-{next(self._numbers)}.log"))
        return self.schedulers[-1]

    def kubectl(self, *arguments, kubeconfig=None):
        """Its stdout."""
        own_files = (f"--kubeconfig={kubeconfig or self.admin_kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}")
        return run(self.programs / "kubectl", *own_files, *arguments, env=clean_environment())

    def apply(self, manifest):
        """`kubectl apply` of this YAML text."""
        path = self.folder / f"manifest-{next(self._numbers)}.yaml"
        path.write_text(manifest)
        return self.kubectl("apply", "--filename", path)

    def create(self, body):
        path = api_path(body["apiVersion"], body["kind"], None, body["metadata"].get("namespace", "default"))
        return self.apiserver.request("POST", path, body)

    def get(self, api_version, kind, name=None, namespace="default"):
        """The object, or None if it is absent; with no name, the list."""
        try:
            return self.apiserver.request("GET", api_path(api_version, kind, name, namespace))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def patch(self, api_version, kind, name, changes, namespace="default"):
        """A merge patch: lists are replaced, and None removes a key."""
        path = api_path(api_version, kind, name, namespace)
        return self.apiserver.request("PATCH", path, changes, "application/merge-patch+json")

    def delete(self, api_version, kind, name=None, namespace="default"):
        """With no name, all of the kind. There is no grace period, as no kubelet would end it."""
        return self.apiserver.request("DELETE", api_path(api_version, kind, name, namespace), {"gracePeriodSeconds": 0})

    def create_node(self, name, *, labels=None, taints=(), cpu="4", memory="8Gi", pods=500, extended=None, ready=True):
        capacity = {"cpu": cpu, "memory": memory, "pods": str(pods)} | (extended or {})
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"capacity": capacity, "allocatable": capacity, "conditions": conditions}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})}
        return self.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": metadata,
                "spec": {"taints": list(taints)},
                "status": status,
            }
        )

    def create_pod(self, name, namespace="default", *, metadata=None, **spec):
        spec = {"containers": [{"name": "main", "image": "pause"}]} | spec
        metadata = {"name": name, "namespace": namespace} | (metadata or {})
        return self.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def lease_holder(self, name="kube-scheduler", namespace="kube-system"):
        lease = self.get("coordination.k8s.io/v1", "Lease", name, namespace)
        return lease and lease["spec"].get("holderIdentity")

    def revoke(self, resource, cluster_role=SCHEDULER_USER):
        """Take a resource out of a ClusterRole. The API server restores its own roles when it restarts."""
        role = ("rbac.authorization.k8s.io/v1", "ClusterRole", cluster_role)
        rules = [
            rule | {"resources": [name for name in rule["resources"] if name != resource]}
            for rule in self.get(*role)["rules"]
        ]
        self.patch(*role, {"rules": [rule for rule in rules if rule["resources"]]})


def api_path(api_version, kind, name, namespace):
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace and kind not in _CLUSTER_SCOPED else ""
    return f"{root}{scope}/{_plural(kind.lower())}" + (f"/{name}" if name else "")


def _plural(kind):
    if kind.endswith("y"):
        return kind[:-1] + "ies"
    return kind + ("es" if kind.endswith("s") else "s")
