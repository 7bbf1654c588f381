"""Diagnoses as they change, for `watch`."""

import sys
from datetime import UTC, datetime

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.dictionaries import remember
from pipeline.model.json_text import json_line
from pipeline.model.text import shorten
from schedwatch.views.text import Page, headline, print_fix

_INDENT = 4
_LONGEST_EVIDENCE = 330
_MOST_REMEMBERED = 10_000


def print_revision(diagnosis: Diagnosis) -> None:
    sys.stdout.buffer.write(json_line(diagnosis))
    sys.stdout.buffer.flush()


class ChangePrinter:
    """Prints a revision if its state, severity, cause or place in an incident is new; not for new counts."""

    def __init__(self) -> None:
        self._page = Page()
        # By id: its kind and cause, and the rest of what was last printed.
        self._printed: dict[str, tuple[str, tuple[object, ...]]] = {}

    def print(self, diagnosis: Diagnosis) -> None:
        standing = (diagnosis.state, diagnosis.severity, diagnosis.alerting, diagnosis.caused_by, diagnosis.confidence)
        now = f"{diagnosis.kind}/{diagnosis.cause}", standing
        before = self._printed.get(diagnosis.id)
        remember(self._printed, diagnosis.id, now, _MOST_REMEMBERED)
        if now == before:
            return
        page = self._page
        page.line((f"{datetime.now(UTC):%H:%M:%S}Z ", "dim"), *headline(diagnosis, name_cluster=True))
        page.paragraph(diagnosis.summary, _INDENT)
        if cause := self._printed.get(diagnosis.caused_by or ""):
            page.paragraph(f"A consequence of {cause[0]}.", _INDENT, "dim")
        if diagnosis.alerting:
            for evidence in diagnosis.evidence[-1:]:
                page.paragraph(f"{evidence.source}: {shorten(evidence.text, _LONGEST_EVIDENCE)}", _INDENT, "dim")
            for fix in diagnosis.fixes:
                print_fix(page, fix)
