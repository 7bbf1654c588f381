"""Who led under one lock, and when: one history, pieced together from logs, events and the Lease."""

from msgspec import Struct

from pipeline.episodes.evidence import trimmed
from pipeline.model.observations import Excerpt
from pipeline.model.records import Lease
from pipeline.model.times import HOUR
from pipeline.state.clock import ClusterClock

# The log line, the event (in whole seconds) and the Lease date one acquisition this differently.
_SAME_MOMENT = 3.0
_MOST_TERMS = 200


class Term(Struct, omit_defaults=True):
    start: float
    opening: Excerpt
    # The start as first seen. Episodes are named by it, so it never changes.
    named_for: float
    # False if all that was seen of the term is its end.
    start_known: bool = True
    holder: str | None = None
    source: str | None = None
    transitions: int | None = None
    renewal: Excerpt | None = None
    # The Lease was seen at each renewal, so the last one seen is the last one made.
    watched: bool = False
    loss: Excerpt | None = None
    exited: bool = False
    released: Excerpt | None = None
    # After its lease ran out, it was known that no replica was there to take over.
    had_no_standby: bool = False
    # Causes of the episodes about this term that have been forgotten.
    forgotten: list[str] = []


class Leadership(Struct, omit_defaults=True):
    terms: list[Term] = []

    def is_uneventful(self, renewed_by: float) -> bool:
        """Whether there has been one leader, and its lease has not run out."""
        term = self.terms[0]
        is_renewed = term.renewal is None or term.renewal.time >= renewed_by
        return len(self.terms) == 1 and is_renewed and not (term.loss or term.released)

    def acquire(self, excerpt: Excerpt, holder: str | None) -> Term:
        """`holder` is None for a line of the new leader's own log."""
        term = self._term_from(excerpt.time, holder, excerpt)
        if holder is None:
            term.source = excerpt.source
        return term

    def renew(self, lease: Lease, excerpt: Excerpt, clock: ClusterClock) -> None:
        if not lease.holder:
            term = self._term_at(lease.renewed, None, excerpt)
            term.released = term.released or excerpt
            term.watched = True
            return
        term = self._term_from(lease.acquired, lease.holder, excerpt)
        term.transitions = lease.transitions
        if term.renewal is None or lease.renewed > term.renewal.time:
            term.watched = clock.is_unbroken(lease.renewed - (term.renewal.time if term.renewal else 0), lease.duration)
            term.renewal = excerpt

    def lose(self, excerpt: Excerpt, *, exiting: bool) -> None:
        term = self._term_at(excerpt.time, excerpt.source, excerpt)
        term.loss = term.loss or trimmed(excerpt)
        term.exited |= exiting

    def stop(self, excerpt: Excerpt) -> None:
        own = [term for term in self.terms if term.source == excerpt.source and term.start <= excerpt.time]
        if own and not own[-1].exited:
            own[-1].released, own[-1].loss = own[-1].released or trimmed(excerpt), None

    def forget_before(self, time: float) -> None:
        """Only up to a long term, so that a run of changes is never cut in two."""
        for index in reversed(range(len(self.terms))):
            end = self.terms[index + 1].start if index + 1 < len(self.terms) else time
            if self.terms[index].start < min(time, end - HOUR):
                del self.terms[:index]
                return

    def _term_from(self, start: float, holder: str | None, excerpt: Excerpt) -> Term:
        for term in reversed(self.terms):
            same_holder = holder is None or term.holder in (None, holder)
            if term.start_known and same_holder and abs(term.start - start) <= _SAME_MOMENT:
                break
            # Its loss was seen first; the Lease now says when it began.
            if not term.start_known and holder and start < term.start <= excerpt.time + 60:
                break
        else:
            term = self._insert(Term(start, trimmed(excerpt), start))
        if term.start_known and term.start.is_integer():
            term.start = max(term.start, start)
        term.holder = term.holder or holder
        return term

    def _term_at(self, time: float, source: str | None, excerpt: Excerpt) -> Term:
        """The term that ends now: the source's own, unless that ended long ago; else the one in force."""
        begun = [term for term in self.terms if term.start <= time]
        own = [term for term in begun if source and term.source == source]
        candidates = own[-1:] or [term for term in begun[-1:] if source is None or term.source is None]
        for term in candidates:
            ending = term.loss or term.released
            if ending is None or abs(time - ending.time) < 60:
                term.source = term.source or source
                return term
        return self._insert(Term(time, trimmed(excerpt), time, start_known=False, source=source))

    def _insert(self, term: Term) -> Term:
        self.terms = sorted([*self.terms, term], key=lambda known: known.start)[-_MOST_TERMS:]
        return term
