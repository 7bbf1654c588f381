"""The running pods of a large list. Each sort of them is read once."""

from msgspec import structs

from pipeline.parse.packed import PackedObject, PackedPod
from pipeline.placement.objects.fields import word
from pipeline.placement.objects.pods import PodFootprint, has_finished, read_pod, read_pod_without_demand, start_of


class PackedPodReader:
    def __init__(self) -> None:
        self._sorts: dict[PackedObject, PodFootprint | None] = {}
        self._sizes: dict[PackedObject, PodFootprint] = {}

    def read(self, pod: PackedPod) -> PodFootprint | None:
        """None if it has finished. Raises BadQuantity."""
        if pod.alike not in self._sorts:
            item = pod.alike.unpack()
            self._sorts[pod.alike] = None if has_finished(item) else read_pod_without_demand(item)
        if (alike := self._sorts[pod.alike]) is None:
            return None
        if (sized := self._sizes.get(pod.of_same_size)) is None:
            sized = self._sizes[pod.of_same_size] = read_pod(pod.of_same_size.unpack())
        return structs.replace(
            alike,
            name=pod.name,
            node=word(pod.node),
            started=start_of(pod.start_time),
            requests=sized.requests,
            requests_from_1_37=sized.requests_from_1_37,
            ports=sized.ports,
        )
