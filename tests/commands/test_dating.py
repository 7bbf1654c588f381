"""A klog line has no year and no zone."""

import json
from datetime import UTC, datetime, timedelta

from tests.commands.running import RECORDED, run
from tests.simulation import lines

DENIED = lines.denied("csinodes")


def denials(*stamps):
    return "".join(f"E{stamp}.000000       1 {DENIED}\n" for stamp in stamps)


def test_the_options_give_the_year_and_the_zone(paste):
    text = denials("0702 12:00:00", "0702 12:00:40")
    assert paste(text, "--year=2021").only()["started_at"] == "2021-07-02T12:00:00Z"
    assert paste(text, "--year=2021", "--tz=Europe/Berlin").only()["started_at"] == "2021-07-02T10:00:00Z"
    assert paste(text, "--year=2021", "--tz=-05:30").only()["started_at"] == "2021-07-02T17:30:00Z"


def test_with_nothing_to_go_by_the_year_is_the_latest_that_is_not_in_the_future(paste):
    for days in (-20, 20):
        day = datetime.now(UTC) + timedelta(days=days)
        day = day.replace(day=min(day.day, 28))
        started = paste(denials(f"{day:%m%d} 12:00:00")).only()["started_at"]
        assert started.startswith(f"{day.year - (days > 0)}-{day:%m-%d}")


def test_new_year_inside_a_log(paste):
    found = paste(denials("1231 23:59:40", "0101 00:00:20"), "--year=2023").only()
    assert (found["started_at"], found["updated_at"]) == ("2023-12-31T23:59:40Z", "2024-01-01T00:00:20Z")
    assert (found["cause"], found["confidence"]) == ("missing_permission", "confirmed")


def test_the_other_inputs_give_the_year_and_the_zone(tmp_path):
    case = RECORDED / "apiserver-outage-1.34"
    for path in case.glob("*.log"):
        (tmp_path / path.name).write_text(path.read_text().replace("1225 10:", "1225 19:"))
    (tmp_path / "leases.jsonl").write_text((case / "leases.jsonl").read_text().replace("2026-", "2019-"))
    outcome = run("diagnose", tmp_path, "--format=json")
    assert outcome.only("apiserver_unreachable")["started_at"] == "2019-12-25T10:40:52.220073Z"
    assert "2026" not in json.dumps(outcome.essentials)
