"""The pods for which the scheduler is making room."""

from collections.abc import Container

from msgspec import Struct

from pipeline.model.dictionaries import remember
from pipeline.model.observations import Observation, PodGone, PodPlaced, PodPreempted
from pipeline.model.records import Pod
from pipeline.model.workloads import PodRef

_MOST_PODS = 20_000
_MOST_UIDS = 500


class Nomination(Struct, array_like=True):
    since: float
    # The scheduler often withdraws one and makes the next within a second.
    withdrawn_at: float | None = None


class Nominations(Struct, omit_defaults=True):
    pods: dict[str, Nomination] = {}
    # The latest ones by their UID, which is all that some events say of a preemptor.
    by_uid: dict[str, PodRef] = {}

    def observe(self, observation: Observation, time: float) -> None:
        if not self.pods and isinstance(observation, PodPlaced):
            return
        match observation:
            case Pod(state="refused", nominated_node=str()):
                self._nominate(observation.ref.key, time).withdrawn_at = None
                if observation.uid:
                    remember(self.by_uid, observation.uid, observation.ref, _MOST_UIDS)
            case Pod(state="refused") if known := self.pods.get(observation.ref.key):
                known.withdrawn_at = known.withdrawn_at or time
            case PodPreempted(preemptor=preemptor, is_hearsay=False) if preemptor:
                known = self._nominate(self.named(preemptor).key, time)
                known.since, known.withdrawn_at = max(known.since, time), None
            case PodPlaced(pod=pod) | PodGone(pod=pod):
                self.pods.pop(pod.key, None)

    def named(self, preemptor: PodRef) -> PodRef:
        return self.by_uid.get(preemptor.name or "", preemptor)

    def forget_before(self, time: float, pending: Container[str]) -> None:
        self.pods = {key: known for key, known in self.pods.items() if known.since >= time or key in pending}
        self.by_uid = {uid: pod for uid, pod in self.by_uid.items() if pod.key in self.pods}

    def _nominate(self, key: str, time: float) -> Nomination:
        if key not in self.pods and len(self.pods) >= _MOST_PODS:
            del self.pods[next(iter(self.pods))]
        return self.pods.setdefault(key, Nomination(time))
