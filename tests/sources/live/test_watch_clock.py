import asyncio
import time

from pipeline.model.records import Heartbeat, Record
from pipeline.model.times import DAY
from schedwatch import watching
from schedwatch.service import Service
from schedwatch.settings import load_settings
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster


def test_a_heartbeat_from_years_ahead_changes_nothing_that_watch_shows(monkeypatch, tmp_path, caplog):
    def shown_with(*strays):
        cluster, service, shown = Cluster("prod"), Service(), []
        cluster.at(30, cluster.submit, "web", 3, lines.NO_CPU)

        class Replay:
            def __init__(self, assignment):
                pass

            async def run(self, apply):
                for second in range(2, 120, 2):
                    await apply(record := cluster.run_until(START + second))
                    if second == 10:
                        await apply(Record(cluster="prod", collector=record.collector, parts=list(strays)))
                service.stop.set()
                await asyncio.Future()

        monkeypatch.setattr(watching, "Collector", Replay)
        settings = load_settings(None, cluster="prod", live__api=False, live__log_files=[str(tmp_path / "*.log")])
        asyncio.run(watching.Watching(settings, shown.append).run(service))
        return [(diagnosis.kind, diagnosis.severity, diagnosis.state) for diagnosis in shown]

    undisturbed = shown_with()
    assert undisturbed[-1] == ("failed_scheduling", "warning", "firing")
    assert shown_with(Heartbeat(time=time.time() + 2000 * DAY)) == undisturbed
    assert "prod: ignoring times" in caplog.text
