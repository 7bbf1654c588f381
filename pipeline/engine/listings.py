"""At the end of saved input: the pods that still seem to wait, but that its lists of pods do not hold."""

from collections.abc import Iterator

from pipeline.engine.detectors import DetectorSet
from pipeline.model.observations import Excerpt, Observed, PodGone
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import PodRef
from pipeline.state.cluster import ClusterState


def unlisted_pods(detectors: DetectorSet, state: ClusterState) -> list[Observed]:
    return list(_unlisted(detectors, state)) if state.pods.listings else []


def _unlisted(detectors: DetectorSet, state: ClusterState) -> Iterator[Observed]:
    first_seen = {key: pod.created for key, pod in state.pods.pending.items()}
    for detector in detectors:
        first_seen |= detector.waiting_pods()
    source = state.pods.listings[0].source
    for key, time in first_seen.items():
        namespace, _, name = key.partition("/")
        pod = PodRef(namespace or None, name)
        if state.pods.is_missing_from_listing(pod, time, state.now(time)):
            # Nothing says when it went.
            yield PodGone(pod), Excerpt(UNDATED_NOW, source, None, f"Pod {key} is not among the listed pods")
