"""Writes a dump of each fault to tests/recorded.

Run it as `TEST_KUBERNETES_VERSION=1.37.3 python -m tests.system.on_call.record`.
It writes no expect.json: that follows from the fault, and not from what schedwatch says.
"""

import json
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.services.processes import wait_until
from tests.stream.harness import RECORDED
from tests.system.on_call import faults
from tests.system.on_call.site import is_refused, running_site


def _has(site, condition):
    return lambda: any(map(condition, site.pods(None)))


# The faults of each recording, and how long after the first refusal or silent wait it is taken.
CASES = {
    "zone-lost": ([faults.lost_zone], 8),
    "drain": ([faults.drain_without_room], 3),
    "preempting": ([faults.victims_without_room], 3),
    "surge-stuck": ([faults.rollout_without_room], 3),
    "silent-waits": ([faults.absent_provisioner, faults.missing_claim_template], 40),
}


def record(name):
    injected, seconds = CASES[name]
    with TemporaryDirectory() as folder, running_site(Path(folder)) as site:
        # Never mended: the cluster is thrown away.
        contexts = [fault(site) for fault in injected]
        for context in contexts:
            context.__enter__()
        wait_until(_has(site, lambda pod: is_refused(pod) or not pod["status"].get("conditions")), timeout=120)
        time.sleep(seconds)
        text = site.dump()
        (case := RECORDED / f"{name}-1.{site.cluster.minor}").mkdir(exist_ok=True)
        holder = site.cluster.lease_holder().partition("_")[0]
    items = ",\n".join(json.dumps(item, separators=(",", ":")) for item in json.loads(text)["items"])
    items = re.sub(rf"(?<![A-Za-z0-9]){re.escape(holder)}(?![A-Za-z0-9])", "cp-1", items)
    (case / "objects.json").write_text(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}\n')


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CASES:
        record(chosen)
