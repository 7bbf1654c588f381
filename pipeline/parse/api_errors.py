"""The ways in which a call to the API server fails, in the words of client-go and Go's network stack."""

from pipeline.model import observations as seen
from pipeline.model.observations import Caller, Denied, Observation, Right
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import ApiFailure
from pipeline.parse.wordings import Wordings

_NAME = r"[^\s\"]{1,253}"
_USER = r"User \"?(?P<user>[^\"]{1,253}?)\"? cannot (?P<verb>[a-z]{1,20}) "
_SCOPE = rf"(?: in (?:the namespace|project) \"?(?P<namespace>{_NAME}))?"
_FORBIDDEN = rf"{_USER}resource \"?(?P<resource>{_NAME})\"? in API group \"?(?P<group>[a-z0-9.-]{{0,253}})\"?{_SCOPE}"
# A paste often ends before the group, which the start of the message has too.
_FORBIDDEN_CUT = (
    rf"(?<![\w.-])(?P<resource>[a-z]{{1,80}})\.?(?P<group>[a-z0-9.-]{{0,253}}) (?:\"{_NAME}\" )?is forbidden: {_USER}"
    rf"(?:res|$){_SCOPE}"
)
# Before 1.12 the group was part of the resource: `cannot list replicasets.apps at the cluster scope`.
_FORBIDDEN_OLD = (
    _USER
    + rf"(?:all )?(?P<resource>[a-z/]{{1,80}})\.?(?P<group>[a-z0-9.-]{{0,253}})(?= at the| in (?:the|proj)){_SCOPE}"
)
_FORBIDDEN_NAME = lazy_pattern(rf"\"({_NAME})\" is forbidden")
# Until 1.31 a refused watch came without its Status, so the client could only say "unknown"; until 1.5, any call.
_FORBIDDEN_WATCH = (
    r"Failed to (?P<verb>watch|list) \S{1,200}: (?:unknown|the server does not allow access to the requested resource)"
    r" \(get (?P<resource>[a-z]+)\.?(?P<group>[a-z0-9.-]*)\)"
)
# Each wording comes with whether it names the user.
_DENIALS = Wordings((_FORBIDDEN, True), (_FORBIDDEN_OLD, True), (_FORBIDDEN_CUT, True), (_FORBIDDEN_WATCH, False))
_ROLES_NOT_LOADED = lazy_pattern(r"\"system:(?:discovery|basic-user|public-info-viewer)\" not found")

_UNAUTHORIZED = lazy_pattern(r"[:=\"] ?Unauthorized\b|asked for the client to provide credentials")
_CERTIFICATE = lazy_pattern(
    r"x509: [^\"]{1,300}|tls: (?:bad|expired|unknown|revoked) certificate|tls: certificate required"
)
_API_URL = lazy_pattern(r"https?://([^/\s\"]{1,260})/(?:\S{0,100}/)?(?:api/v1/|apis/[a-z0-9.-]{1,253}/v\d|version\b)")
_DIALLED = lazy_pattern(r"dial tcp ([^\s\"]{1,260}:\d+)")
_UNREACHABLE = Wordings[ApiFailure](
    (r"no such host|\blookup \S+(?: on \S+)?: ", "dns"),
    (r"connection refused|connection reset by peer|no route to host|network is unreachable", "refused"),
    (r"etcdserver: |an error on the server|currently unable to handle the request", "server_error"),
    (r"Internal error occurred|apiserver (?:not ready|is shutting down)", "server_error"),
    (r"rpc error: code = Un(?:av|known)|Service Unavailable|Bad Gateway", "server_error"),
    (r"has received too many requests", "server_error"),
    (r"request canceled while waiting for connection|Gateway Time-?out", "timeout"),
    (r"i/o timeout|handshake timeout|Client\.Timeout|context deadline exceeded|client connection lost", "timeout"),
    (r"in the time allotted|Timeout: request did not complete|connection timed out", "timeout"),
    (r": (?:unexpected )?EOF\b|server sent GOAWAY", "refused"),
)
# These words mean that the client gave up before it sent anything.
_NOT_SENT = "client rate limiter"

_NO_SUCH_API = lazy_pattern(r"could not find the requested resource|no matches for kind")
_TYPE = lazy_pattern(r"\*(v\w{1,20}\.\w{1,80})|no matches for kind \"(\w{1,80})\"|\((?:get|list) ([a-z0-9.-]{1,253})\)")
# Pods, nodes and the like come and go; these are objects that a configuration names.
_NOT_FOUND = lazy_pattern(
    r"\b(priorityclass(?:es)?|configmaps|secrets|serviceaccounts|queues?)(?:\.[a-z0-9.]{1,80})?"
    r" \"([^\"]{1,300})\" not found"
)
# The scheduler tolerates the absence of this ConfigMap.
_OPTIONAL_OBJECT = "extension-apiserver-authentication"


# Only the scheduler's own words can stand before the API server's, where an error about a pod is the API server's.
_STARTS_AS_A_FAILED_CALL = lazy_pattern(
    r'(?:running \w+ plugin "\w+": |Binding rejected: |binding volumes: |failed to [a-z ]{1,60}: '
    r'|(?:plugin "\w+" failed to bind|error while running "\w+" \w+ plugin for) pod "[\w./-]+": ){0,5}'
    r'(?:(?:Get|Post|Put|Patch|Delete) "?https?://|Unauthorized$|etcdserver: |the server |Timeout: |Internal error'
    r'|(?:pods|events|bindings|persistentvolume(?:claim)?s|resourceclaims)[a-z0-9.]* (?:"[\w.-]+" )?is forbidden: User)'
)


def is_the_api_servers(error: str) -> bool:
    """An error about a pod can also quote the pod's own spec, in which its owner can imitate any error."""
    return bool(_STARTS_AS_A_FAILED_CALL.match(error))


def read_api_error(message: str, caller: Caller) -> Observation | None:
    if denied := read_denial(message, caller):
        return denied
    if (missing := _NOT_FOUND.search(message)) and missing[2] != _OPTIONAL_OBJECT:
        return seen.NotFound(missing[1], missing[2])
    url = _API_URL.search(message)
    # The same words describe calls to extenders and webhooks, and calls that the scheduler receives.
    if (caller == "other" and not url) or _NOT_SENT in message:
        return None
    if certificate := _CERTIFICATE.search(message):
        return seen.AuthFailed(caller, "certificate", certificate[0].partition(", falling back")[0])
    if _UNAUTHORIZED.search(message):
        return seen.AuthFailed(caller, "unauthorized", "Unauthorized")
    if _NO_SUCH_API.search(message):
        named = _TYPE.search(message)
        return seen.ApiMissing(caller, named[named.lastindex or 0] if named else "an API")
    for cause, _ in _UNREACHABLE.matches(message):
        endpoint = url or _DIALLED.search(message)
        return seen.Unreachable(caller, cause, endpoint[1] if endpoint else None)
    return None


def read_denial(message: str, caller: Caller) -> Denied | None:
    for names_user, found in _DENIALS.matches(message):
        if not names_user:
            return Denied(caller, None, Right(found["verb"], found["group"], found["resource"]))
        name = _FORBIDDEN_NAME.search(message)
        namespace = (found["namespace"] or "").rstrip(".:,")
        right = Right(found["verb"], found["group"], found["resource"], namespace, name[1] if name else "")
        return Denied(caller, found["user"], right, bool(_ROLES_NOT_LOADED.search(message)))
    return None
