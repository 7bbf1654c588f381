"""The scheduler and the API server do not accept each other's credentials."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import FailingCallsDetector, FailureEpisode
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, same_cause
from pipeline.model.observations import AuthFailed, Excerpt

_RENEW = Fix(
    "Renew the certificates that have expired, then restart the scheduler. If none has, check the node's clock.",
    command="kubeadm certs check-expiration",
)
_SHOW_KUBECONFIG = kubectl("config", "view", kubeconfig="/etc/kubernetes/scheduler.conf")


class AuthFacts(Facts, kw_only=True):
    error: str


UNAUTHORIZED = CauseSpec("unauthorized", "The API server does not accept the scheduler's credentials")
CERTIFICATE = CauseSpec("certificate", "TLS between the scheduler and the API server fails")
KIND = KindSpec("auth_failed", (UNAUTHORIZED, CERTIFICATE), AuthFacts, fleet_key=same_cause)


class AuthFailures(FailureEpisode, kw_only=True):
    # The latest error of each cause, with the latest cause last.
    errors: dict[str, str] = {}


class AuthDetector(FailingCallsDetector[AuthFailures]):
    kind: ClassVar = KIND
    reads: ClassVar = (AuthFailed,)
    state: DetectorState[AuthFailures]

    def observe(self, observation: AuthFailed, excerpt: Excerpt) -> None:
        time, actor = excerpt.time, self.cluster.replica(excerpt.source).actor
        episode = self.record(AuthFailures(group=actor, started=time, updated=time))
        if time >= episode.updated or not episode.errors:
            episode.errors.pop(observation.cause, None)
            episode.errors[observation.cause] = observation.detail
            episode.note_symptom(observation.cause, time)
        episode.add(observation.caller, excerpt)

    def judge(self, episode: AuthFailures) -> Finding:
        self.settle(episode)
        severity = self.stoppage_severity(episode) if self.has_lasted(episode) else "info"
        cause = episode.symptom(next(reversed(episode.errors)))
        return episode.finding(cause, severity, self.cluster, can_explain=True)

    def advise(self, episode: AuthFailures, finding: Finding) -> Advice:
        # An alert keeps its cause, but its advice is for the error that there is now.
        cause = next(reversed(episode.errors)) if episode.is_open else finding.cause
        return Advice(*_words(cause, episode.errors[cause]), AuthFacts(error=episode.errors[cause]))


def _words(cause: str, error: str) -> tuple[str, list[Fix]]:
    if cause == UNAUTHORIZED.name:
        summary = "The API server answers the scheduler with 401 Unauthorized: it does not accept its credentials."
        replace = "Replace the token or client certificate in the scheduler's kubeconfig, then restart the scheduler."
        return summary, [Fix(replace, command=_SHOW_KUBECONFIG), _RENEW]
    summary = f"TLS between the scheduler and the API server fails: {error}."
    if "expired" in error:
        return summary, [_RENEW]
    if "is valid for" in error or "IP SANs" in error:
        repair = "Use a server address that the API server's certificate names, or add this one to its certSANs."
    elif error.startswith("x509"):
        repair = "Put the CA that signed the API server's certificate into the scheduler's kubeconfig, and restart it."
    else:
        repair = "Give the scheduler a client certificate that the API server's --client-ca-file has signed."
    return summary, [Fix(repair, command=_SHOW_KUBECONFIG)]
