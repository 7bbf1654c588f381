"""Which files of a folder or an archive are worth reading. Support bundles contain every container's log."""

from collections.abc import Callable

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.components import is_scheduler_container

_CONTAINER_LOGS = [
    lazy_pattern(pattern)
    for pattern in (
        # oc adm must-gather
        r"(?:/namespaces/(?P<namespace>[^/]+))?/pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/(?P=container)/logs/",
        # A node's /var/log, as in kind export logs
        r"/pods/(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[^/]+/(?P<container>[^/]+)/\d+\.log",
        r"/containers/(?P<pod>[^/_]+)_(?P<namespace>[^/_]+)_(?P<container>[^/]+)-[0-9a-f]+\.log$",
        # kubectl cluster-info dump
        r"(?:/(?P<namespace>[^/]+))?/(?P<pod>[^/]+-[^/]+)/logs\.txt(?P<container>)$",
    )
]
_GATHERED = lazy_pattern(r"/(?:namespaces/[^/]+|cluster-scoped-resources)/")
_GATHERED_OBJECTS = lazy_pattern(
    r"/(?:events|pods|leases|persistentvolumeclaims)\.yaml$"
    r"|/(?:nodes|leases|persistentvolumes|storageclasses|csinodes)/[^/]+\.yaml$|/pods/([^/]+)/\1\.yaml$"
)
_NEVER = lazy_pattern(
    r"/(?:\.[^/.][^/]*|__MACOSX|host_service_logs|audit_logs|etcd_info|network_logs)(?:/|$)"
    # Folders of must-gather, unless a namespace has that name.
    r"|(?<!/namespaces)/(?:monitoring|static-pods)/(?!(?:events|pods)\.(?:json|yaml)$|[^/]+/logs\.txt$)."
    r"|/(?:journal|kubelet|containerd|images|serial|alternatives)\.log$|/(?:inspect\.json|event-filter\.html|timestamp)$"
    r"|/(?:kind-version|kubernetes-version|docker-info|podman-info)\.txt$"
    r"|/(?:deployments|replicasets|daemonsets|services|replication-controllers)\.(?:json|yaml)$"
)


def is_relevant(name: str, trusts: Callable[[str], bool], folder: str = "") -> bool:
    """`name` is relative to the folder or archive that the user gave; the folder's own path may be part of a layout."""
    if _NEVER.search(f"/{name}"):
        return False
    path = f"{folder}/{name}"
    for layout in _CONTAINER_LOGS:
        if log := layout.search(path):
            # A user who names the pod's own folder has chosen it.
            namespace = log["namespace"] if log.start("pod") > len(folder) else None
            return is_scheduler_container(log["pod"], log["container"]) and (not namespace or trusts(namespace))
    return not _GATHERED.search(path) or bool(_GATHERED_OBJECTS.search(path))
