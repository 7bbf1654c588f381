"""What a log message means. A new wording is one pattern here; the first that matches wins.

Patterns see the message with its quoting undone, so that each serves the plain, structured and JSON forms. The log
level is no guide: a lost lease is logged as information, and a harmless 403 as an error.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from pipeline.model import observations as seen
from pipeline.model.observations import Observation
from pipeline.model.patterns import lazy_pattern
from pipeline.model.secrets import mask
from pipeline.model.text import printable, shorten
from pipeline.model.workloads import PodRef
from pipeline.parse.api_errors import is_the_api_servers, read_api_error
from pipeline.parse.components import OTHER_COMPONENT_FILE, is_foreign_lock
from pipeline.parse.events import read_refusal, read_reported
from pipeline.parse.klog import KARPENTER_FILE
from pipeline.parse.reporters.dispatch import logged_event, read_other_programs_line
from pipeline.parse.verdicts import parse_verdict

_LONGEST_MESSAGE = 64_000
_LONGEST_DETAIL = 600
_QUOTED = r"\"((?:[^\"\\]++|\\.)*+)\"?"
_ESCAPES = lazy_pattern(r"\\{1,7}([\"nt])")
_UNESCAPED = {'"': '"', "n": "\n", "t": "\t"}
_POD = r"(?P<namespace>[a-z0-9-]{1,63})[/ ](?P<name>[a-z0-9][a-z0-9.-]{0,252})"
_LOCK = lazy_pattern(
    r"(?:lease|resource lock|lock=\"?) {0,2}([a-z0-9-]{1,63}/[a-z0-9][a-z0-9.-]{0,252})"
    r"|/namespaces/([a-z0-9-]{1,63})/(?:leases|endpoints|configmaps)/([a-z0-9.-]{1,253})"
)
_INFORMER = lazy_pattern(r"[Ff]ailed to (?:watch|list)\b")
_TITLE = lazy_pattern(r'(?:FATAL )?"[^"]*"')
_ABOUT_AN_OBJECT = lazy_pattern(r" (?i:pod|event|claim|pvc|resourceclaim|podgroup|preemptor|victim|object)=")
_WHOLE_EVENT = lazy_pattern(r"'&v1\w*\.Event\{.*\}'", re.DOTALL)


class _Message:
    def __init__(self, file: str, raw: str) -> None:
        self.file = file
        self.raw = raw
        # The values in a line about a pod or an event can quote its owner, so no wording is sought in them.
        if (title := _TITLE.match(raw)) and _ABOUT_AN_OBJECT.search(raw):
            error = self.field("err") or ""
            self.plain = f'{title[0]} err="{error}"' if is_the_api_servers(error) else title[0]
        else:
            self.plain = _unquote(_WHOLE_EVENT.sub("", raw))

    def field(self, key: str) -> str | None:
        value = re.search(rf"\b{key}={_QUOTED}", self.raw)
        return _unquote(value[1]) if value else None

    @property
    def detail(self) -> str:
        return shorten(" ".join((self.field("err") or self.plain.removeprefix("FATAL ")).split()), _LONGEST_DETAIL)

    @property
    def pod(self) -> PodRef:
        """The pod in the `pod` key, which older versions follow with the pod's UID."""
        namespace, _, name = (self.field("pod") or "").partition("(")[0].rpartition("/")
        return PodRef(namespace or None, name or None, "" if name else "?")

    @property
    def lock(self) -> str | None:
        lock = _LOCK.search(self.plain)
        return (lock[1] or f"{lock[2]}/{lock[3]}").rstrip(".") if lock else None


_Meaning = Callable[[_Message, re.Match[str]], Iterable[Observation]]


def _nothing(_message: _Message, _match: re.Match[str]) -> Iterable[Observation]:
    return ()


def _named_pod(match: re.Match[str]) -> PodRef:
    return PodRef(match["namespace"], match["name"])


def _election(make: Callable[[str | None], Observation]) -> _Meaning:
    def meaning(message: _Message, _match: re.Match[str]) -> Iterable[Observation]:
        lock = message.lock
        return [seen.OtherComponent() if lock and is_foreign_lock(lock) else make(lock)]

    return meaning


def _lock_error(message: _Message, match: re.Match[str]) -> Iterable[Observation]:
    # A conflict means that a peer got there first, and a cancellation that this process is stopping.
    if "the object has been modified" in message.plain or "context canceled" in message.plain:
        return
    if message.lock and is_foreign_lock(message.lock):
        yield seen.OtherComponent()
        return
    if error := read_api_error(message.plain, "lease"):
        yield error
    if "release" not in match[0]:
        yield seen.LockError(message.lock)


def _exit_without_lease(message: _Message, _match: re.Match[str]) -> Iterable[Observation]:
    # Every component says the same; the scheduler does so from its server.go.
    return [seen.LeaseLost(None, exiting=True) if message.file in ("server.go", "") else seen.OtherComponent()]


def _logged_event(_message: _Message, match: re.Match[str]) -> Iterable[Observation]:
    return read_reported(logged_event(match, match["text"]))


def _group_refused(message: _Message, _match: re.Match[str]) -> Iterable[Observation]:
    """A gang's refusal. For a while after it, the plugin only repeats that there was one."""
    error = message.field("err") or ""
    is_echo = "last failed in" in error or "failed recently" in error
    return [seen.PodRefused(message.pod, parse_verdict(error), second_hand=is_echo)] if error else []


def _fit_predicates(_message: _Message, match: re.Match[str]) -> Iterable[Observation]:
    return [seen.ConfigInUse("predicates", match[1]), seen.ConfigInUse("priorities", match[2])]


def _failed_command(message: _Message, _match: re.Match[str]) -> Iterable[Observation]:
    if error := read_api_error(message.plain, "other"):
        yield error
    if not isinstance(error, seen.NotFound):
        yield seen.Crashed("fatal", message.detail)


_INVALID_CONFIG = (
    r"no kind \"(?:KubeSchedulerConfiguration|Policy|DeschedulerPolicy|\w{1,60}Args)\" is registered"
    r"|strict decoding error|initializing profiles: |couldn't create scheduler|couldn't decode as KubeScheduler"
    r"|Plugin \"[^\"]{1,100}\" (?:does not exist|does not extend|already registered)"
    r"|[iI]nvalid (?:policy|configuration: )|missing policy config file|cannot set feature gate"
    r"|couldn't (?:read|decode) policy|failed to get delegated auth\w+ kubeconfig: "
    r"|(?:^|\"command failed\" err=\"|FATAL |Error: )\[?(?:"
    r"(?:[a-z]|[A-Z][a-z]+[A-Z])[\w.\[\]]{0,200}"
    r": (?:Invalid value|Required value|Unsupported value|Duplicate value|Forbidden)"
    r"|unknown flag: |invalid argument \"|error converting YAML|yaml: line \d|error unmarshaling JSON|decoding \S"
    r"|Object '(?:Kind|apiVersion)' is missing|json: cannot unmarshal"
    r"|(?:open|stat|read) \S{1,300}: (?:no such file or directory|permission denied|is a directory))"
)

# fmt: off
_WORDINGS: list[tuple[str, _Meaning]] = [
    # Pods: schedule_one.go, and scheduler.go and factory.go before it.
    (r"^\"Unable to schedule pod; no nodes", lambda m, _: read_refusal(m.pod, "no nodes available to schedule pods")),
    (r"^\"(?:Unable to schedule pod|Error scheduling pod|Error selecting node for pod)",
     lambda m, _: read_refusal(m.pod, m.field("err") or "")),
    (rf"^(?:Unable to schedule|Error scheduling) {_POD}: (?:no fit: )?(?P<text>.+?)(?:; (?:waiting|retrying)|$)",
     lambda _, found: read_refusal(_named_pod(found), found["text"])),
    (r"^\"Failed running (?:Pre)?Bind plugin\"",
     lambda m, _: read_refusal(m.pod, f"Binding rejected: {m.field('err') or 'no reason given'}")),
    # The coscheduling plugin of scheduler-plugins.
    (r"^\"PreFilter failed\"", _group_refused),
    (r"^\"Pod is waiting to be scheduled to node\"", _nothing),
    (r"^error selecting node for pod: (.+)", lambda m, found: read_refusal(m.pod, found[1])),
    (r"^\"Successfully bound pod to node\"", lambda m, _: [seen.PodPlaced(m.pod)]),
    (rf"^pod {_POD} is bound successfully", lambda _, found: [seen.PodPlaced(_named_pod(found))]),
    (r"^\"(?:Delete event for unscheduled pod|Skip schedule deleting pod|Pod doesn't exist in informer cache)\"",
     lambda m, _: [seen.PodGone(m.pod)]),
    (r"^Event\(v1\.ObjectReference\{Kind:\"(?P<kind>\w+)\", Namespace:\"(?P<namespace>[^\"]*)\", "
     r"Name:\"(?P<name>[^\"]+)\""
     r"[^}]*\}\): type: '\w+' reason: '(?P<reason>\w+)' (?P<text>.*)", _logged_event),
    # Leader election: client-go's leaderelection.go, plain up to 1.34 and structured since.
    (r"^\"?[Aa]ttempting to acquire leader lease", _election(seen.SeekingLease)),
    (r"^\"?[Ss]uccessfully acquired lease", _election(seen.LeaseAcquired)),
    (r"^\"?[Ff]ailed to renew lease.{0,400}context canceled", _nothing),
    (r"^\"?[Ff]ailed to renew lease", _election(lambda lock: seen.LeaseLost(lock, exiting=False))),
    (r"^(?:FATAL )?\"?(?:[Ll]eaderelection lost(?! for)|lost master)", _exit_without_lease),
    (r"^\"?[Ll](?:ock|ease) is held by", lambda *_: [seen.LeaseHeldByPeer()]),
    (r"^\"?(?:[Ee]rror (?:retrieving|initially creating) (?:resource lock|lease lock|leader election)"
     r"|Failed to (?:update|release) (?:lock|lease))", _lock_error),
    # The life of the process.
    (r"^\"?(?:Starting Kubernetes Scheduler(?:\" version=\"| version )?|Version: )(v[\w.+-]{1,60})?",
     lambda _, found: [seen.Started(found[1])]),
    (r"^\"?Requested to terminate", lambda *_: [seen.StoppedCleanly()]),
    (r"^\"?Caches populated", lambda *_: [seen.CachePopulated()]),
    # Later versions log this line only for their authentication ConfigMaps.
    (r"^Caches are synced for scheduler controller", lambda *_: [seen.CachePopulated(is_last=True)]),
    (r"^\"Using component config\"", lambda m, _: [seen.ConfigInUse("document", m.field("config") or "")]),
    (r"^FLAG: --config=\"([^\"]*)\"", lambda _, found: [seen.ConfigInUse("flag", found[1])]),
    (r"^FLAG: ", _nothing),
    (r"^\"?Creating scheduler from algorithm provider(?: '|\" algorithmProvider=\")(\w+)",
     lambda _, found: [seen.ConfigInUse("provider", found[1])]),
    (r"^Creating scheduler with fit predicates 'map\[([^\]]*)\]'? and priority functions 'map\[([^\]]*)",
     _fit_predicates),
    (r"(?:failed to (?:create listener|listen)|listen tcp).{0,300}address already in use",
     lambda m, _: [seen.Crashed("port_in_use", m.detail)]),
    # Until 1.22 these words ended an error that quoted the whole file.
    (r"\.ReadObject: found (unknown field: [^,]{1,200})", lambda _, found: [seen.ConfigInvalid(found[1])]),
    (_INVALID_CONFIG, lambda m, _: [seen.ConfigInvalid(m.detail)]),
    (r"^(?:panic: |fatal error: |\"?Observed a panic)", lambda m, _: [seen.Crashed("panic", m.detail)]),
    (r"[Ss]cheduler cache \w+ failed|[Ss]chedulercache is corrupted|[Ss]cheduler cache is corrupted"
     r"|cache mismatch|snapshot state is not consistent"
     r"|[Pp]od \S* ?was (?:assumed|added) (?:to be )?on .{0,300}but got",
     lambda m, _: [seen.CacheFault(m.detail)]),
    # These messages are known, and have no consequence.
    (r"\"command failed\" err=\"finished without leader elect|broadcaster already stopped|series\.count"
     r"|^Unable to get configmap/extension-apiserver|^Continuing without authentication|^To require authentication"
     r"|^Auth\w+ is disabled|watch of \S+ ended with|\"Warning: watch ended with error\"|already present in"
     r"|^Neither --kubeconfig nor --master"
     r"|^Error looking up in-cluster authentication configuration: Unauthorized", _nothing),
    (r"^FATAL |^\"command failed\"", _failed_command),
    # Until 1.23 the error that ends a start was printed bare.
    (r"^(?:Error: )?(?:couldn't get policy config ?map|unable to load (?:configmap based|client CA|server cert))",
     _failed_command),
]
# fmt: on
_COMPILED = [(lazy_pattern(pattern, re.DOTALL), meaning) for pattern, meaning in _WORDINGS]


@lru_cache(maxsize=4096)
def read_message(file: str, raw: str) -> tuple[Observation, ...] | None:
    """None if no wording is known for it; an empty tuple if it is known to mean nothing."""
    text = mask(printable(raw[:_LONGEST_MESSAGE]))
    if (found := read_other_programs_line(text)) is not None:
        return tuple(found)
    if file == KARPENTER_FILE:
        return None
    if OTHER_COMPONENT_FILE.fullmatch(file):
        return (seen.OtherComponent(),)
    message = _Message(file, text)
    for wording, meaning in _COMPILED:
        if match := wording.search(message.plain):
            return tuple(meaning(message, match))
    is_informer = file == "reflector.go" or _INFORMER.search(message.plain)
    error = read_api_error(message.plain, "informer" if is_informer else "other")
    return (error,) if error else None


def _unquote(text: str) -> str:
    return _ESCAPES.sub(lambda escape: _UNESCAPED[escape[1]], text) if "\\" in text else text
