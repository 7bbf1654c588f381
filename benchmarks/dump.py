"""`diagnose` and `explain --from` on a large cluster's dump: `python -m benchmarks.dump`.

Each figure is of a whole process, the best of its runs.
"""

import argparse
import multiprocessing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.costs import cost_of, schedwatch
from benchmarks.figures import note

PODS_FOR_EACH_NODE = 10
REFUSED_PODS = 3


def write_dump(path: Path, nodes: int) -> None:
    """As `kubectl get nodes,pods --all-namespaces --output=json`, without its indentation."""
    from benchmarks.explain import node, pending_pod, running_pod

    def placed_pod(number: int) -> dict:
        pod = running_pod(number)
        pod["spec"]["nodeName"] = f"node-{number // PODS_FOR_EACH_NODE}"
        del pod["spec"]["containers"][0]["env"][8:]
        return pod

    pods = map(placed_pod, range(nodes * PODS_FOR_EACH_NODE))
    with path.open("wb") as file:
        file.write(b'{"apiVersion":"v1","items":[')
        for number, item in enumerate(chain(map(node, range(nodes)), pods, map(pending_pod, range(REFUSED_PODS)))):
            file.write(b"," * (number > 0) + orjson.dumps(item))
        file.write(b'],"kind":"List","metadata":{"resourceVersion":""}}\n')


def write_as_yaml(dump: Path, path: Path) -> None:
    """As kubectl writes it, with sorted keys."""
    import yaml

    with path.open("w") as file:
        file.write("apiVersion: v1\nitems:\n")
        for item in orjson.loads(dump.read_bytes())["items"]:
            file.write(yaml.dump([item], Dumper=yaml.CSafeDumper))
        file.write('kind: List\nmetadata:\n  resourceVersion: ""\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-tenfold", action="store_true", help="leave out the dump of ten times the size")
    parser.add_argument("--yaml", action="store_true", help="compare diagnose on the same dumps as YAML")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        dump, tenfold = folder / "dump.json", folder / "tenfold.json"
        with multiprocessing.get_context("spawn").Pool(1) as writer:
            writer.apply(write_dump, (dump, options.nodes))
            if not options.without_tenfold:
                writer.apply(write_dump, (tenfold, options.nodes * 10))
        pods = options.nodes * PODS_FOR_EACH_NODE
        print(f"{options.nodes:,} nodes and {pods:,} pods: {dump.stat().st_size / 1e6:.0f} MB")
        for words in (["diagnose", "--format=json"], ["explain", "shop/target0", "--format=json", "--from"]):
            cost = min(cost_of(schedwatch(*words, dump), folder / "output") for _ in range(options.rounds))
            print(f"{words[0]}: {cost.seconds:.2f} CPU-s, {cost.megabytes:.0f} MB", flush=True)
            note(f"{words[0]}, CPU-s", cost.seconds)
            note(f"{words[0]}, MB", cost.megabytes)
            if not options.without_tenfold:
                larger = cost_of(schedwatch(*words, tenfold), folder / "output")
                time, memory = larger.seconds / cost.seconds, larger.megabytes / cost.megabytes
                print(f"  ten times the dump: {time:.2f} times the time, {memory:.2f} times the memory", flush=True)
        for path in [dump, *[tenfold] * (not options.without_tenfold)] if options.yaml else ():
            with multiprocessing.get_context("spawn").Pool(1) as writer:
                writer.apply(write_as_yaml, (path, as_yaml := path.with_suffix(".yaml")))
            plain, cost = (cost_of(schedwatch("diagnose", each), folder / "output") for each in (path, as_yaml))
            time, memory = cost.seconds / plain.seconds, cost.megabytes / plain.megabytes
            size = f"{as_yaml.stat().st_size / 1e6:.0f} MB of YAML: {cost.seconds:.2f} CPU-s, {cost.megabytes:.0f} MB"
            print(f"{size}; {time:.2f} times JSON's time, {memory:.2f} times its memory", flush=True)


if __name__ == "__main__":
    main()
