import time

from pipeline.model.records import Heartbeat, Record
from pipeline.model.times import DAY
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.sources.live.watching import watch


def test_a_heartbeat_from_years_ahead_changes_nothing_that_watch_shows(monkeypatch, tmp_path, caplog):
    def shown_with(*strays):
        cluster = Cluster("prod")
        cluster.at(30, cluster.submit, "web", 3, lines.NO_CPU)
        records = [cluster.run_until(START + second) for second in range(2, 120, 2)]
        records.insert(5, Record(cluster="prod", collector=records[0].collector, parts=list(strays)))
        shown, _ = watch(monkeypatch, tmp_path / str(len(strays)), records)
        return [(diagnosis.kind, diagnosis.severity, diagnosis.state) for diagnosis in shown]

    undisturbed = shown_with()
    assert undisturbed[-1] == ("failed_scheduling", "warning", "firing")
    assert shown_with(Heartbeat(time=time.time() + 2000 * DAY)) == undisturbed
    assert "prod: ignoring times" in caplog.text
