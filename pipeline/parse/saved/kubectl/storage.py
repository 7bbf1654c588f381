"""Claims, volumes and storage classes. A description and a row have the same fields, under their own keys."""

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import Json
from pipeline.parse.saved.kubectl.fields import Fields, shown
from pipeline.parse.saved.kubectl.printed import Printed

_ACCESS_MODES = {"RWO": "ReadWriteOnce", "ROX": "ReadOnlyMany", "RWX": "ReadWriteMany", "RWOP": "ReadWriteOncePod"}
_OPERATORS = {"in": "In", "notin": "NotIn", "exists": "Exists", "doesnotexist": "DoesNotExist", "gt": "Gt", "lt": "Lt"}
_TERM = lazy_pattern(r"Term \d{1,4}:")
_EXPRESSION = lazy_pattern(rf"(?<!\S)([\w./-]{{1,317}}) ({'|'.join(_OPERATORS)})\b(?: \[([^\]]{{0,4000}})\])?")


def read_claim(claim: Printed, fields: Fields) -> None:
    """The size and the access modes are those of its volume, so a claim that has none shows neither."""
    phase, size = fields.word("Status"), fields.word("Capacity")
    spec = _shared(fields) | shown({"volumeName": fields.word("Volume")})
    spec |= {"resources": {"requests": {"storage": size}}} if size and phase == "Bound" else {}
    claim.is_whole = phase in ("Pending", "Bound", "Lost")
    claim.item = {"metadata": fields.metadata(), "spec": spec, "status": {"phase": phase}}


def read_volume(volume: Printed, fields: Fields) -> None:
    namespace, _, claim = fields.word("Claim").partition("/")
    terms = [{"matchExpressions": term} for term in _terms(fields["Node Affinity"])]
    spec = {
        "capacity": shown({"storage": fields.word("Capacity")}),
        "claimRef": claim and {"namespace": namespace, "name": claim},
        "nodeAffinity": terms and {"required": {"nodeSelectorTerms": terms}},
    }
    status = {"phase": fields.word("Status")}
    volume.item = {"metadata": fields.metadata(), "spec": _shared(fields) | shown(spec), "status": status}
    volume.is_whole = bool(spec["capacity"])


def read_storage_class(storage_class: Printed, fields: Fields) -> None:
    is_default = str(fields.word("IsDefaultClass") == "Yes").lower()
    storage_class.item = shown(
        {
            "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": is_default}},
            "provisioner": fields.word("Provisioner"),
            "volumeBindingMode": fields.word("VolumeBindingMode"),
            "allowedTopologies": [{"matchLabelExpressions": term} for term in _terms(fields["AllowedTopologies"])],
        }
    )
    storage_class.is_whole = "volumeBindingMode" in storage_class.item


def _shared(fields: Fields) -> Json:
    modes = [_ACCESS_MODES[mode] for mode in fields.word("Access Modes").split(",") if mode in _ACCESS_MODES]
    found = shown({"accessModes": modes, "volumeMode": fields.word("VolumeMode")})
    return found | {"storageClassName": fields.word("StorageClass")}


def _terms(text: str) -> list[list[Json]]:
    return [
        [
            {"key": key, "operator": _OPERATORS[operator], "values": values.split(", ") if values else []}
            for key, operator, values in _EXPRESSION.findall(term)
        ]
        for term in _TERM.split(text)[1:]
    ]
