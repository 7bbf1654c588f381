"""An episode of 403s: which rights, and what the name of their user says about it."""

from msgspec import Struct, structs

from pipeline.kinds.failing_calls import FailureEpisode
from pipeline.kinds.rbac_denied.rights import KUBE_SCHEDULER, has_by_default, is_authentication_lookup
from pipeline.model.observations import Right
from pipeline.parse.components import is_scheduler_container
from pipeline.state.replicas import SERVICE_ACCOUNT, Replica

# Denials of this many resources are not about any one of them.
BROAD = 3
# Within this time of its first denial an informer has tried four times.
OPENING = 10.0
REPEATED = 5.0
_NOT_NEEDED = ("events", "tokenreviews", "subjectaccessreviews")


class DeniedRight(Struct, array_like=True):
    right: Right
    first: float
    last: float
    # When the API server, asked about it, last said yes; and whether it ever said no after a race would have ended.
    allowed_at: float = 0.0
    was_refused: bool = False


class Denials(FailureEpisode, kw_only=True):
    user: str | None
    rights: list[DeniedRight] = []
    # The API server was away just before, or said that its roles were not loaded.
    server_was_starting: bool = False
    # A later call for the same thing got past the authorizer.
    granted_at: float | None = None

    @property
    def is_broad(self) -> bool:
        return breadth(self.rights) >= BROAD

    @property
    def was_refused_when_asked(self) -> bool:
        return any(denied.was_refused for denied in self.rights)

    @property
    def is_allowed_when_asked(self) -> bool:
        asked = [denied for denied in self.rights if denied.allowed_at]
        is_enough = len(asked) >= min(len(self.rights), BROAD)
        return is_enough and all(denied.allowed_at >= denied.last for denied in asked)

    @property
    def is_one_burst(self) -> bool:
        return self.span < REPEATED and self.is_retried and (self.is_broad or self.server_was_starting)


def without_pod_name(right: Right) -> Right:
    """Which pod or event it was is beside the point, and there is no end to them."""
    is_per_pod = right.resource.partition("/")[0] in ("pods", "events", "bindings")
    return structs.replace(right, name="") if is_per_pod else right


def stop_scheduling(rights: list[Right]) -> bool:
    return any(not is_authentication_lookup(right) and right.resource not in _NOT_NEEDED for right in rights)


def breadth(rights: list[DeniedRight]) -> int:
    return len({denied.right.resource for denied in rights if not is_authentication_lookup(denied.right)})


def is_scheduler_account(user: str | None) -> bool:
    return user in (KUBE_SCHEDULER, None) or (user or "").startswith(SERVICE_ACCOUNT)


def _account_name(user: str | None) -> str:
    """Without its namespace, which may be called anything."""
    return (user or "").rpartition(":")[2]


def is_foreign(user: str | None) -> bool:
    return not is_scheduler_account(user) or "controller" in _account_name(user)


def may_be_a_scheduler(episode: Denials, replica: Replica) -> bool:
    """Any controller's log has such lines. One that shows nothing of a scheduler is not said to stop scheduling."""
    if not (episode.user or "").startswith(SERVICE_ACCOUNT) or replica.lock or replica.starts.latest:
        return True
    is_named_like_one = is_scheduler_container(_account_name(episode.user))
    return is_named_like_one or all(has_by_default(None, denied.right) for denied in episode.rights)


def is_not_a_scheduler(episode: Denials) -> bool:
    """Someone who may not even read pods or nodes, under a name that no scheduler's roles are bound to."""
    if (episode.user or "").startswith(SERVICE_ACCOUNT):
        return episode.is_broad and (episode.user or "").endswith(":default")
    is_basic = episode.is_broad or any(denied.right.resource in ("pods", "nodes") for denied in episode.rights)
    return not is_scheduler_account(episode.user) and (is_basic or episode.user == "kube-scheduler")
