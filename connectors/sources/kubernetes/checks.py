"""Tries what the live sources need of a cluster, without changing it."""

from collections.abc import AsyncIterator
from contextlib import suppress

from connectors.checks import CheckResult
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ApiError, NotFoundError
from connectors.sources.kubernetes.reader import key_of
from connectors.sources.kubernetes.resource import Resource, Use
from connectors.sources.kubernetes.resources import BY_USE, leases
from connectors.sources.kubernetes.scheduler_pods import scheduler_containers
from connectors.sources.settings import LiveSettings
from pipeline.model.text import listing
from pipeline.parse.fields import mapping, text_of
from pipeline.parse.objects import read_object

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_APPLY = "Apply deploy/collector-rbac.yaml, and use its service account or bind its role to this user."
_APPLY_OPENSHIFT = "Apply deploy/collector-rbac-openshift.yaml as well."


async def check_cluster(client: KubeClient, settings: LiveSettings) -> AsyncIterator[CheckResult]:
    try:
        version = text_of((await client.get("/version")).get("gitVersion"))
        required = [use for use in BY_USE if use.is_required]
        missing = [right for use in required for right in await _missing(client, use)]
        yield CheckResult("ok", f"reached {client.server}, Kubernetes {version}")
        if missing:
            yield CheckResult("failed", f"may not {listing(missing, 8)}", _APPLY)
            return
        yield CheckResult("ok", f"may read {listing(each.plural for use in required for each in BY_USE[use])}")
        for use, resources in BY_USE.items():
            is_on = use.setting is None or getattr(settings, use.setting)
            if is_on and not use.is_required and (missing := await _missing(client, use)):
                fix = _APPLY_OPENSHIFT if resources[0].is_openshifts else _APPLY
                yield CheckResult("note", f"may not {listing(missing)}, so it goes without {use.purpose}", fix)
        yield await _check_leases(client)
        async for result in _check_logs(client, settings):
            yield result
    except ApiError as error:
        yield CheckResult("failed", str(error), "Check that kubectl works from here with this kubeconfig and context.")


async def _missing(client: KubeClient, use: Use) -> list[str]:
    missing = []
    for resource in BY_USE[use]:
        # A cluster that does not have an add-on needs no right to it.
        with suppress(NotFoundError):
            await resource.served_path(client)
            if verbs := [verb for verb in use.verbs if not await _is_allowed(client, resource, verb)]:
                missing.append(f"{'/'.join(verbs)} {resource.plural}")
    return missing


async def _is_allowed(client: KubeClient, resource: Resource, verb: str) -> bool:
    attributes = {"group": resource.group, "resource": resource.plural, "verb": verb, "name": resource.name}
    review = await client.post(_REVIEWS, {"spec": {"resourceAttributes": attributes}})
    return mapping(review, "status").get("allowed") is True


async def _check_leases(client: KubeClient) -> CheckResult:
    items = client.items(leases.RESOURCE.path, fieldSelector=leases.Leases.field_selector)
    if found := [lease.ref.key async for item in items for lease in read_object(item, "leases")]:
        return CheckResult("ok", f"found the scheduler's Lease {listing(found)}")
    return CheckResult("note", "found no scheduler's Lease, so a dead scheduler shows only in pods that get no verdict")


async def _check_logs(client: KubeClient, settings: LiveSettings) -> AsyncIterator[CheckResult]:
    found = False
    for selector in (*settings.scheduler_pods, *settings.descheduler_pods):
        namespace, _, labels = selector.partition(":")
        path = f"/api/v1/namespaces/{namespace}/pods"
        async for pod in client.items(path, labelSelector=labels, fieldSelector="spec.nodeName!="):
            found |= selector in settings.scheduler_pods
            for container in scheduler_containers(pod):
                yield await _check_log(client, f"{path}/{key_of(pod).partition('/')[2]}/log", container, key_of(pod))
    if settings.scheduler_pods and not found and not settings.log_files:
        fix = "That is normal on a managed cluster. Elsewhere, give --scheduler-pods NAMESPACE:SELECTOR or --log-file."
        yield CheckResult("note", "found no scheduler pod, so no scheduler log is read", fix)


async def _check_log(client: KubeClient, path: str, container: str, pod: str) -> CheckResult:
    try:
        async with client.open("GET", path, {"container": container, "tailLines": 1}):
            return CheckResult("ok", f"can read the log of {pod}")
    except ApiError as error:
        if error.status == 400:
            return CheckResult("note", f"{pod} has no log yet")
        namespace = pod.partition("/")[0]
        fix = f"Allow `get` on pods/log in {namespace}." if error.status == 403 else "Check its node's kubelet."
        return CheckResult("failed", f"cannot read the log of {pod}: {error}", fix)
