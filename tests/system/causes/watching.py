"""`schedwatch watch` on a real cluster, and what it has said so far."""

import time

from tests.schema import validate
from tests.sources.support import printed


class Watch:
    def __init__(self, children, kubeconfig, **thresholds):
        env = {f"SCHEDWATCH_THRESHOLDS_{name.upper()}": str(value) for name, value in thresholds.items()}
        self.child = children.schedwatch("watch", "--kubeconfig", kubeconfig, "--format=json", env=env)
        self.child.wait_for_log("following", timeout=180)

    def latest(self, name="", namespace=None):
        """The last revisions of a kind, or of a kind and cause."""
        last = {found["id"]: found for found in printed(self.child)}.values()
        return [found for found in last if _is(found, name, namespace)]

    def ever_alerted(self, namespace=None):
        alerts = (found for found in printed(self.child) if found["alerting"] and _is(found, "", namespace))
        return sorted({found["id"]: f"{found['kind']}/{found['cause']}" for found in alerts}.values())

    def ever_found(self):
        """The kind and cause of every revision, whether or not it alerted."""
        return {f"{found['kind']}/{found['cause']}" for found in printed(self.child)}

    def keep_watching(self, seconds):
        """An alert that must not come gets this long to come. The silence of a `watch` that died does not count."""
        deadline = time.monotonic() + seconds
        self.child.wait_until(lambda: time.monotonic() >= deadline, f"{seconds} s to pass", timeout=seconds + 60)

    def wait_for_alert(self):
        """The first revision that alerted, of any kind."""

        def alerts():
            return [found for found in printed(self.child) if found["alerting"]]

        return self.child.wait_until(alerts, "an alert", timeout=180)[0]

    def wait_for(self, name, namespace=None, **fields):
        def matching():
            return [found for found in self.latest(name, namespace) if fields.items() <= found.items()]

        found = self.child.wait_until(matching, f"{name} with {fields}", timeout=180)[0]
        validate(found)
        return found


def _is(found, name, namespace):
    workloads = found["facts"].get("workloads") or []
    namespaces = {found["subject"]["namespace"], *(workload.partition("/")[0] for workload in workloads)}
    return f"{found['kind']}/{found['cause']}".startswith(name) and namespace in (None, *namespaces)
