"""The filter finds an incident by whatever its alert or its card says."""

import pytest

from connectors.sinks.alerts import alert_labels
from pipeline.model.diagnosis import Subject
from pipeline.model.digest import ClusterProfile
from schedwatch.web.board import Board
from schedwatch.web.search import Search
from tests.sinks.support import consequence, firing, revised
from tests.web.support import fleet_incident_of

CART = firing(
    cluster="east",
    subject=Subject("Deployment", "shop", "cart"),
    summary="It needs ingress-ready=true.",
    facts={"pods": ["cart-7d68cdddd8-tkzzz"]},
)
DEAD = firing(cluster="west", kind="leader_election", cause="no_leader", subject=Subject(), facts={}, summary="Dead.")
STALLED = consequence(DEAD, kind="scheduler_stalled", cause="not_scheduling", subject=Subject(), facts={}, summary="")
MEMBERS = [
    firing(cluster=f"edge-{n}", kind="rbac_denied", cause="missing_permission", summary="May not list csinodes.")
    for n in (1, 10, 2)
]
FLEET = fleet_incident_of(MEMBERS)
EDGES = {"edge-1", "edge-10", "edge-2"}


@pytest.fixture(scope="module")
def board():
    board = Board(100)
    for diagnosis in (CART, DEAD, STALLED, *MEMBERS, FLEET):
        board.add(diagnosis)
    for name, region in {"east": "eu", "west": "eu-west", "idle": "eu.central"}.items():
        board.add_profile(ClusterProfile(cluster=name, labels={"region": region, "subregion": "us"}))
    return board


@pytest.mark.parametrize(
    ("query", "clusters", "incidents"),
    [
        (CART.id, {"east"}, {"east"}),
        (STALLED.id, {"west"}, {"west"}),
        (f" {DEAD.trace_id.upper()} ", {"west"}, {"west"}),
        ("SchedwatchLeaderElection", {"west"}, {"west"}),
        ("{" + ", ".join(f'{key}="{value}"' for key, value in alert_labels(CART).items()) + "}", {"east"}, {"east"}),
        ("cart-7d68cdddd8-tkzzz", {"east"}, {"east"}),
        ("cart-7d68cdddd8-bcdfg", {"east"}, {"east"}),
        ("shop/cart-7d68cdddd8-bcdfg", {"east"}, {"east"}),
        ("other/cart-7d68cdddd8-bcdfg", set(), set()),
        ("ingress-ready=true", {"east"}, {"east"}),
        ("region=eu", {"east"}, {"east"}),
        ("region=eu*", {"east", "west", "idle"}, {"east", "west"}),
        ("region=", {"east", "west", "idle"}, {"east", "west"}),
        ("region=us", set(), set()),
        ("region=eu no_leader", set(), set()),
        ("csinodes", EDGES, {None, *EDGES}),
        (FLEET.id, EDGES, {None, *EDGES}),
        ("SchedwatchFleetIncident", EDGES, {None, *EDGES}),
        (MEMBERS[2].id, {"edge-2"}, {None, "edge-2"}),
        ("edge-2", {"edge-2"}, {None, "edge-2"}),
        ("cluster=edge-1", {"edge-1"}, {None, "edge-1"}),
        ("a=(b[ \\ *", set(), set()),
    ],
    ids=range(22),
)
def test_what_a_filter_finds(board, query, clusters, incidents):
    found = Search(board).find(query)
    assert {each.name for each in found.clusters} == clusters
    assert {each.root.cluster for each in found.incidents} == incidents


def test_it_searches_the_newest_revision():
    board = Board(100)
    search = Search(board)
    board.add(CART)
    assert search.find("ingress").incidents
    board.add(revised(CART, summary="It needs a disk."))
    assert (search.find("ingress").incidents, len(search.find("disk").incidents)) == ([], 1)
