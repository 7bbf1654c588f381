"""Whose word counts for what. docs/trust.md says who can write each thing that is read.

Whoever may edit a namespace can write any event in it, name pods and Leases as they like, and have their own words
quoted in other programs' logs. So all of that speaks of that namespace alone, unless the operator trusts it.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# The namespaces in which schedulers, autoscalers and network plugins are installed by default.
WELL_KNOWN_NAMESPACES = (
    *("kube-system", "openshift-*", "volcano-system", "yunikorn", "kai-scheduler", "scheduler-plugins", "karpenter"),
    *("calico-system", "tigera-operator", "kube-flannel"),
)
# The fields in which an observation names the object that it is about.
_SUBJECTS = ("pod", "victim", "claim", "subject", "workload")


def is_trusted(namespace: str | None, patterns: Iterable[str]) -> bool:
    """Input that shows no namespace was chosen by the operator, and is taken at its word."""
    return not namespace or namespace == "kube-system" or any(fnmatchcase(namespace, each) for each in patterns)


def beyond_the_usual(patterns: Iterable[str]) -> list[str]:
    """Those that a collector must tell the engine of."""
    return [each for each in patterns if each not in WELL_KNOWN_NAMESPACES]


def not_read(namespace: str) -> str:
    """The notice for a log that looks like a scheduler's, in a namespace that is not trusted."""
    return f"did not read the logs in {namespace}: if a scheduler runs there, add it to thresholds.trusted_namespaces"


def is_only_about(namespace: str, observation: object) -> bool:
    """False for an observation that names no object, since that is about the whole cluster."""
    subject = next(filter(None, (getattr(observation, field, None) for field in _SUBJECTS)), None)
    return subject is not None and subject.namespace in (None, namespace)
