"""An episode with members: the pods of one workload that do not fit, or all that one obstacle keeps waiting."""

from typing import Generic, TypeVar

from msgspec import Struct

from pipeline.episodes.episode import Episode, Member
from pipeline.model.impact import Availability
from pipeline.model.times import is_later, later_of, on_one_timeline
from pipeline.model.workloads import PodRef, Workload

_MOST_NAMES = 10
_MOST_FORMER_MEMBERS = 5_000

ReportT = TypeVar("ReportT", bound=Struct)


class Blockage(Episode, Generic[ReportT], kw_only=True, omit_defaults=True):
    # The latest report, its cause, and when that cause took over from another.
    report: ReportT
    cause: str
    cause_since: float | None = None
    # For each earlier cause: the seconds that it lasted, and its last report.
    earlier: dict[str, tuple[float, ReportT]] = {}
    # These are over the whole episode.
    count: int = 0
    most_members: int = 0
    names: list[str] = []
    former_members: dict[str, None] = {}
    longest_wait: float = 0.0
    any_recovered: bool = False
    # The longest wait that ended without a recovery, since the last recovery. Successors do not start afresh.
    unrelieved_wait: float = 0.0
    # Some members had no room in the store.
    is_partial: bool = False
    # The workload whose next pod is awaited, and since when.
    vacancy: tuple[Workload, float] | None = None
    # Of its worst-off workload: as last known, and at its worst.
    availability: Availability | None = None
    worst_availability: Availability | None = None

    @property
    def filed_as(self) -> tuple[str, ReportT]:
        """Its cause and report. Once it has ended, those that it had for longest."""
        if self.is_open or not self.earlier:
            return self.cause, self.report
        causes = self.causes_until(self.updated)
        cause = max(reversed(causes), key=lambda each: causes[each][0])
        return cause, causes[cause][1]

    def causes_until(self, time: float) -> dict[str, tuple[float, ReportT]]:
        """The earlier causes, and then the present one."""
        since, causes = self.cause_since or self.started, dict(self.earlier)
        seconds = max(time - since, 0.0) if on_one_timeline(time, since) else 0.0
        causes[self.cause] = causes.pop(self.cause, (0.0,))[0] + seconds, self.report
        return causes

    def take_report(self, cause: str, report: ReportT, time: float) -> None:
        if cause != self.cause:
            self.earlier, self.cause, self.cause_since = self.causes_until(time), cause, time
        self.report = report

    def count_in(self, key: str, member: Member, name: str | None, *, is_new: bool) -> None:
        if is_new and key not in self.former_members:
            self.count += 1
            if name and len(self.names) < _MOST_NAMES:
                self.names.append(name)
        self.former_members.pop(key, None)
        self.most_members, self.vacancy = max(self.most_members, len(self.members)), None
        self.started = member.since if is_later(self.started, member.since) else self.started

    def count_out(self, key: str, time: float) -> None:
        if len(self.former_members) < _MOST_FORMER_MEMBERS:
            self.former_members[key] = None
        self.updated = later_of(self.updated, time)

    def waiting_workloads(self) -> list[Workload]:
        """Those that wait now. Once it has no member, all that did."""
        own = dict.fromkeys(member.workload for member in self.members.values() if member.workload)
        return list(own or self.workloads.values())

    def ending(self, recovered: str) -> str:
        """The last sentence of its summary, once it is over."""
        endings = {"recovered": recovered, "expired": "It was not heard of again."}
        return "" if self.is_open else " " + endings.get(self.phase, "Nothing waits for it any more.")


def member_key(kind: str, subject: PodRef) -> str:
    return subject.key if kind == "Pod" else f"{kind} {subject.key}"


def namespace_of(key: str) -> str:
    return key.partition("/")[0].rpartition(" ")[2]


def is_pod_key(key: str) -> bool:
    """Whether the key is a pod's. Other keys have a space before their namespace, and a pod's cannot."""
    return " " not in key.partition("/")[0]
