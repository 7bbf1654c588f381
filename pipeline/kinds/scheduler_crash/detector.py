"""A scheduler whose log says that it panics, exits with a fatal error, or finds its port taken."""

from typing import ClassVar

from pipeline.kinds.exits import ExitDetector, ExitLoop
from pipeline.kinds.scheduler_crash import KIND, PANIC, PORT_IN_USE, CrashFacts
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, Finding
from pipeline.model.observations import Crashed, Excerpt
from pipeline.model.patterns import lazy_pattern
from pipeline.state.cluster import ClusterState

_PORT = lazy_pattern(r":(\d{2,5})\b")
_WEBHOOK = lazy_pattern(r'failed calling webhook "([^"]{1,253})"')
_PROGRAM_FAULT = lazy_pattern(r"runtime error|nil pointer|nil map|interface conversion|concurrent map|out of range")
_START_UP = 60.0


class CrashDetector(ExitDetector):
    kind: ClassVar = KIND
    reads: ClassVar = (Crashed,)

    def observe(self, observation: Crashed, excerpt: Excerpt) -> None:
        self.add_exit(observation.cause, observation.detail, excerpt)

    def advise(self, episode: ExitLoop, finding: Finding) -> Advice:
        if episode.cause == PORT_IN_USE.name:
            port = _PORT.search(episode.detail)
            opening = "The scheduler exits at start because its port is taken"
            fix = Fix(
                "On that node, stop what holds the port, often an older scheduler; or set another --secure-port.",
                f"ss --listening --tcp --processes 'sport = :{port[1]}'" if port else None,
            )
        elif episode.cause == PANIC.name:
            opening, fix = "The scheduler panicked", _fix_for_panic(episode, self.cluster)
        else:
            opening = "The scheduler exited with a fatal error"
            fix = Fix("Remove the cause that the error names; the scheduler is restarted by itself.")
        return Advice(f"{opening}: {episode.detail}", [fix], CrashFacts(error=episode.detail))


def _fix_for_panic(loop: ExitLoop, cluster: ClusterState) -> Fix:
    """A pod can be at fault only once the scheduler has begun to place pods."""
    if webhook := _WEBHOOK.search(loop.detail):
        return Fix(
            f"Get the webhook {webhook[1]} answering, and reachable from the API server. The scheduler needs it.",
            kubectl("get", "validatingwebhookconfigurations,mutatingwebhookconfigurations"),
        )
    replica = cluster.replica(loop.source)
    signs = replica.elected, cluster.activity(replica.actor).verdicts
    has_led = any(times.any_within(0.0, loop.updated) for times in signs)
    is_starting = not has_led and replica.starts.any_within(loop.updated - _START_UP, loop.updated)
    if is_starting or not (has_led or _PROGRAM_FAULT.search(loop.detail)):
        return Fix(
            "Mend what the message names; the stack trace after it shows which step failed. "
            "Check the configuration, and that this version suits the cluster's."
        )
    return Fix(
        "The stack trace after this line names the plugin at fault. If it recurs, remove the pod that "
        "triggers it, and move to a patch release that mends it."
    )
