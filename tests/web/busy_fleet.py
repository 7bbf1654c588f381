"""A bad day on 200 simulated clusters, for pictures and browser tests."""

from msgspec import structs

from schedwatch.replay import Replay
from schedwatch.settings import Settings
from tests.services.processes import CHECKOUT
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet

REGIONS = {"eu": 5, "eu-west": 45, "us": 96, "ap": 50}
LONG_NAMES = [
    "gke_acme-production_europe-west1-b_payments",
    "gke_acme-production_europe-west1-b_search",
    "arn:aws:eks:us-east-1:123456789012:cluster/checkout",
    "arn:aws:eks:us-east-1:123456789012:cluster/catalogue",
]
DEAD, CROWDED, MENDED, API_OUTAGE = "prod-us-3", "prod-ap-5", "prod-eu-2", "prod-us-6"
LOST_ZONE, NO_LABEL = "prod-us-12", "prod-us-9"
RECORDINGS = {LOST_ZONE: "examples/zone-lost", NO_LABEL: "examples/missing-label"}


class FleetOnBoard(Fleet):
    """Gives each revision to `add`, as `watch` does."""

    def __init__(self, add, *clusters, **options):
        super().__init__(*clusters, **options)
        self._add = add

    def take(self, revisions):
        super().take(revisions)
        for diagnosis in revisions:
            self._add(diagnosis)


def show_clusters(board, engine):
    board.show_clusters(engine.profiles(), engine.wait_reports())


class ReplayedCluster:
    """A recording, played as a live cluster among the simulated ones."""

    pace = 2.0

    def __init__(self, name, labels, folder):
        self._name, self._labels = name, labels
        self._replay = Replay(CHECKOUT / folder, Settings(), START + 100)

    def run_until(self, time):
        return structs.replace(self._replay.record_at(time), cluster=self._name, labels=self._labels)


def revoke(cluster):
    cluster.revoked.add("csinodes")
    cluster.restart_all()


def play_busy_fleet(board):
    labels = {f"prod-{region}-{n + 1}": {"region": region} for region, count in REGIONS.items() for n in range(count)}
    labels |= {name: {"region": "us"} for name in LONG_NAMES}
    clusters = {name: Cluster(name, labels=own, calm_pace=10) for name, own in labels.items()}

    for number in range(1, 6):
        member = clusters[f"prod-eu-{number}"]
        member.at(10 + 15 * number, revoke, member)
        member.at(20 + 15 * number, member.submit, f"api-{number}", 3)
    clusters[MENDED].at(110, clusters[MENDED].revoked.clear)

    dead = clusters[DEAD]
    dead.at(120, dead.kill, dead.replicas[0])
    for name in ("cart", "search", "checkout"):
        dead.at(130, dead.submit, name, 4)
    for number in range(60):
        clusters[CROWDED].at(60 + number, clusters[CROWDED].submit, f"tenant{number}", 2, lines.NO_CPU)
    for name in ("prod-ap-7", "prod-ap-8", LONG_NAMES[0]):
        clusters[name].at(90, clusters[name].submit, "log-agent", 1, lines.NO_MATCH, namespace="monitoring")
    for number in range(40):
        team = ("shop", "billing")[number % 2]
        clusters[CROWDED].at(5 * number, clusters[CROWDED].submit, "job", 5, namespace=team, labels={"team": team})
    clusters[API_OUTAGE].at(40, clusters[API_OUTAGE].interrupt_api_server, 25)
    clusters |= {name: ReplayedCluster(name, labels[name], folder) for name, folder in RECORDINGS.items()}

    fleet = FleetOnBoard(board.add, *clusters.values()).run(260)
    show_clusters(board, fleet.engine)
    return fleet
