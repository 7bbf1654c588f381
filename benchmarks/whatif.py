"""The time to try the loss of a zone, beside that to explain a rollout: `python -m benchmarks.whatif`.

The cluster is that of `benchmarks.explain`, once it is loaded. It is tried as it is, where most of the zone's pods find
no room, and with nodes of twice the size, where nearly all are placed.
"""

import argparse
import gc
import time

from benchmarks.explain import TARGETS, listings, node, pending_pod
from benchmarks.figures import note
from pipeline.placement.explanation import Explanation
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.pods import read_waiting
from pipeline.placement.whatif.answer import answer
from pipeline.placement.whatif.trial import Trial
from schedwatch.garbage import collect_garbage_rarely
from tests.placement.objects import ZONE

ROLLOUT = list(TARGETS).index("a rollout of 50 replicas")


def timed(work):
    """The best of two, and the result."""
    times = []
    for _ in range(2):
        gc.collect()
        began, result = time.process_time(), work()
        times.append(time.process_time() - began)
    return min(times), result


def measure(nodes):
    inventory, trial = Inventory(is_whole=True), Trial("lose", losses=(f"{ZONE}=zone-1",))
    for count, make_item in listings(nodes).values():
        for number in range(count):
            inventory.add(make_item(number))
    explaining, _ = timed(lambda: Explanation(inventory.snapshot(), read_waiting(pending_pod(ROLLOUT))))
    for name in ("full", "roomy"):
        seconds, found = timed(lambda: answer(inventory.snapshot(), trial))
        pods = sum(each.desired - each.placed for each in found.waiting)
        ratio = f"{seconds / explaining:.1f} times an explanation"
        print(f"{nodes:,} nodes, {name}: {seconds:.2f} CPU-s, {ratio}; {pods:,} pods wait")
        note(f"{nodes} nodes, {name}, CPU-s", seconds)
        for item in map(node, range(nodes)):
            item["status"]["allocatable"] |= {"cpu": "32", "memory": "128Gi"}
            inventory.add(item)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1250, 2500, 5000])
    collect_garbage_rarely()
    for nodes in parser.parse_args().nodes:
        measure(nodes)


if __name__ == "__main__":
    main()
