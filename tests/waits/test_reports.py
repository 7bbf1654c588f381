"""`serve` has the workers' figures, although most reports hold only what has changed."""

from pipeline.model import wire
from pipeline.model.policy import FleetPolicy
from pipeline.model.times import DAY
from pipeline.model.wait_figures import WaitReport
from pipeline.stream.stages import Clusters
from pipeline.waits.totals import WaitTotals
from schedwatch.web.waits import Waits, Whose
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster


def test_the_reports_add_up_to_the_whole_and_a_quiet_cluster_sends_one():
    busy, quiet = Cluster("busy", calm_pace=10), Cluster("quiet", calm_pace=10)
    for number in range(8):

        def happen(number=number):
            busy.after(70, busy.make_room, busy.submit("web", 3, lines.NO_CPU, namespace=f"n{number % 3}"))

        busy.at(20 + 200 * number, happen)
    stage, served, whole, sent = Clusters(FleetPolicy(), None), Waits(), Waits(), []
    for time in range(int(START) + 5, int(START) + 1800, 5):
        for message in (busy.run_until(time), quiet.run_until(time), wire.Tick(time)):
            sent += [each for each in stage.apply(message).for_fleet if isinstance(each, WaitReport)]
    for report in sent:
        served.add(wire.decode_fleet(wire.encode_fleet(report)))
    for report in stage.standing().for_fleet:
        if isinstance(report, WaitReport):
            whole.add(report)

    assert [each.is_partial for each in sent if each.cluster == "quiet"] == [False]
    assert served.usual(Whose())[0].pods == 24
    assert served.by_namespace(Whose()) == whole.by_namespace(Whose())
    for span in ("2h", "day"):
        assert served.slots(None, span, time) == whole.slots(None, span, time)


def test_the_usual_wait_forgets_what_is_older_than_its_day_or_week():
    totals = WaitTotals()
    for day in range(10):
        totals.count("none", "shop", 0, START + day * DAY, None, is_placed=True)
        totals.forget_old(START + (day + 0.5) * DAY)
    assert (totals.usual("shop").day, totals.usual("shop").week) == ([1], [8])
