"""The Pending rows of `kubectl get pvc`. They give no reason, and may only be waiting for their first pod."""

from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Claim
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.saved.reading import Prose

_HEADER = lazy_pattern(r"NAME\s{1,300}STATUS\s{1,30}VOLUME\s{1,300}CAPACITY\b")
_ROW = lazy_pattern(
    r"\s{0,20}(?:(?P<namespace>[a-z0-9][a-z0-9-]{0,62})\s{1,200})?(?P<kind>persistentvolumeclaim/|pvc/)?"
    r"(?P<name>[a-z0-9][a-z0-9.-]{0,252})\s{1,300}(?P<status>Pending|Bound|Lost|Terminating)\s"
)


def read_claim_tables(prose: Prose) -> Iterator[Claim]:
    """A row counts only under a header or with its kind. Otherwise it could be any object that has a phase."""
    offset, is_under_header = 0, False
    for line in prose.text.split("\n") if "Pending" in prose.text else ():
        row = _ROW.match(line)
        if row and row["status"] == "Pending" and (is_under_header or row["kind"]):
            yield Claim(**prose.where(offset, row["namespace"], row["name"]), time=UNDATED_NOW, state="pending")
        is_under_header = bool((row and is_under_header) or _HEADER.search(line))
        offset += len(line) + 1
