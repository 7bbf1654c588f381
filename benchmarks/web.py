"""What the fleet page costs its server at 1,000 clusters, with 1,000 open diagnoses and a full history."""

import time
import zlib

from benchmarks.figures import note
from pipeline.model.digest import ClusterProfile
from tests.sinks.support import firing, resolved
from tests.web.support import Site

CLUSTERS, REQUESTS = 1000, 20


def main():
    with Site() as site:
        for number in range(CLUSTERS):
            name = f"cluster-{number}"
            site.board.add_profile(ClusterProfile(cluster=name, labels={"region": f"region-{number % 20}"}))
            for diagnosis in (firing(cluster=name), *(resolved(firing(cluster=name)) for _ in range(5))):
                site.board.add(diagnosis)
        for path in ("", "?q=region-7", "?cluster=cluster-7", "api/v1/clusters"):
            began = time.process_time()
            for _ in range(REQUESTS):
                # Each request finds the board changed, so nothing is reused.
                site.add(resolved(firing()))
                body = site.get(path).content
            milliseconds = (time.process_time() - began) / REQUESTS * 1000
            kilobytes = len(zlib.compress(body)) / 1000
            print(f"/{path:20} {milliseconds:4.0f} ms of CPU, {kilobytes:3.0f} kB compressed")
            note(f"/{path}, CPU-ms", milliseconds)
            note(f"/{path}, kB", kilobytes)


if __name__ == "__main__":
    main()
