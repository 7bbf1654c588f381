"""Why a claim is not met: events of the volume and resource claim controllers, and of external provisioners."""

from typing import Literal

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event
from pipeline.model.text import as_name
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters.reports import EventReader, Report, of_kinds, one_line, quoted

Stage = Literal[
    # The volume controller has handed the claim to a provisioner.
    "requested",
    # The provisioner has begun.
    "begun",
    # The provisioner's call has timed out, and the storage system may still be making the volume.
    "timed_out",
    "failed",
    "class_missing",
    # The claim has no class, and no volume that exists suits it.
    "class_unset",
    # The claim names a volume that it cannot have.
    "mismatch",
    # Volumes exist, and the collector has found why none suits.
    "unsuited",
]


class VolumeAwaited(Report, frozen=True):
    claim: PodRef
    stage: Stage
    message: str
    storage_class: str | None = None
    provisioner: str | None = None


class VolumeProvisioned(Meaning, frozen=True):
    claim: PodRef


class ClaimNotCreated(Report, frozen=True):
    """A claim that is made for each pod, from a template, could not be."""

    pod: PodRef
    message: str
    # The ResourceClaimTemplate, if it does not exist.
    template: str | None = None


_NAME = r"([\w./-]{1,253})"
_CLASS_MISSING = lazy_pattern(rf'storageclass\S* "{_NAME}" not found')
_CLASS = lazy_pattern(rf'with StorageClass "{_NAME}"')
_PROVISIONER = lazy_pattern(rf"external provisioner [\"']{_NAME}[\"']")
_TEMPLATE_MISSING = lazy_pattern(rf'resource claim template "{_NAME}": \S+ "\S+" not found')
# An external provisioner reports as NAME_POD_UUID.
_PROVISIONER_IDENTITY = lazy_pattern(r"([a-z0-9./-]{1,253})[_ ]")
# These errors mean that two writers met. The loser tries again.
_HARMLESS = lazy_pattern(r"the object has been modified|\" already exists$")


# external-provisioner takes these errors to mean that the operation goes on, and asks again.
_IN_PROGRESS = lazy_pattern(r"rpc error: code = (?:DeadlineExceeded|Aborted)")


def read_awaited_volume(stage: Stage, claim: PodRef, message: str, reporter: str | None = None) -> list[Meaning]:
    text = one_line(message)
    if _HARMLESS.search(text):
        return []
    if missing_class := _CLASS_MISSING.search(text):
        stage = "class_missing"
    elif stage == "mismatch" and "no storage class is set" in text:
        stage = "class_unset"
    elif stage == "failed" and _IN_PROGRESS.search(text):
        stage = "timed_out"
    named_class = missing_class or _CLASS.search(text)
    provisioner = _PROVISIONER.search(text) or _PROVISIONER_IDENTITY.match(reporter or "")
    names = (found and as_name(found[1]) for found in (named_class, provisioner))
    return [VolumeAwaited(claim, stage, quoted(text), next(names), next(names))]


def _at(stage: Stage) -> EventReader:
    return lambda event: read_awaited_volume(stage, event.ref, event.message, event.reporter)


def _not_created(event: Event) -> list[Meaning]:
    template = _TEMPLATE_MISSING.search(text := one_line(event.message))
    return [] if _HARMLESS.search(text) else [ClaimNotCreated(event.ref, quoted(text), template and template[1])]


def _failed_binding(event: Event) -> list[Meaning] | None:
    """The ephemeral volume controller uses this reason too, in an event about the pod."""
    is_of_pod = one_line(event.message).startswith("ephemeral volume ")
    return _not_created(event) if is_of_pod else CLAIM_EVENTS["VolumeMismatch"](event)


CLAIM_EVENTS = of_kinds(
    ("PersistentVolumeClaim",),
    {
        "ExternalProvisioning": _at("requested"),
        "Provisioning": _at("begun"),
        "ProvisioningFailed": _at("failed"),
        "VolumeMismatch": _at("mismatch"),
        "ProvisioningSucceeded": lambda event: [VolumeProvisioned(event.ref)],
    },
)
EVENTS = CLAIM_EVENTS | {"FailedBinding": _failed_binding, "FailedResourceClaimCreation": _not_created}
