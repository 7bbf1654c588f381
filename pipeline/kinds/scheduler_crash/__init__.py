"""The declaration of `scheduler_crash`."""

from pipeline.model.kinds import REFUSED_CALLS, CauseSpec, Facts, KindSpec, Link, without_numbers


class CrashFacts(Facts, kw_only=True):
    error: str


PANIC = CauseSpec("panic", "The scheduler panics")
FATAL = CauseSpec("fatal", "The scheduler exits with an error")
PORT_IN_USE = CauseSpec("port_in_use", "The scheduler's port is taken")
OOM_KILLED = CauseSpec("oom_killed", "The scheduler runs out of memory")
PROBE_FAILED = CauseSpec("probe_failed", "The scheduler fails its probe")
CRASH_LOOP = CauseSpec("crash_loop", "The scheduler's pod does not stay up")
# Its log says why a pod does not stay up.
_WHY_IT_EXITS = (
    *("scheduler_config/invalid", "scheduler_crash/panic", "scheduler_crash/port_in_use", "scheduler_crash/fatal"),
    *("missing_object", "api_missing", *REFUSED_CALLS),
)
KIND = KindSpec(
    "scheduler_crash",
    (PANIC, FATAL, PORT_IN_USE, OOM_KILLED, PROBE_FAILED, CRASH_LOOP),
    CrashFacts,
    fleet_key=lambda _, facts: without_numbers(facts.error),
    links=(
        Link("scheduler_crash/fatal", REFUSED_CALLS, after=5),
        Link("scheduler_crash/crash_loop", _WHY_IT_EXITS, after=60, before=60, sustains=True),
        Link("scheduler_crash/probe_failed", _WHY_IT_EXITS, after=60, before=60, sustains=True),
    ),
)
