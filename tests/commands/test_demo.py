"""`schedwatch demo` on the examples."""

import pytest

from tests.services.processes import CHECKOUT, LOOPBACK, free_port
from tests.services.queries import answers, get_json

pytestmark = pytest.mark.slow


def test_the_incidents_arrive_on_the_page_and_it_ends_by_itself_with_no_terminal(children):
    api = f"http://{LOOPBACK}:{(port := free_port())}/api/v1"
    demo = children.schedwatch("demo", CHECKOUT / "examples", "--listen", port)

    def clusters_with_an_alert():
        incidents = get_json(f"{api}/incidents")["incidents"] if answers(f"{api}/incidents") else []
        return {each["clusters"][0] for each in incidents if each["diagnoses"][0]["alerted_at"]}

    demo.wait_until(lambda: clusters_with_an_alert() == {path.name for path in (CHECKOUT / "examples").iterdir()})
    assert {each["cause"] for each in get_json(f"{api}/waits?cluster=zone-lost")["waiting"]} == {"not_ready"}
    assert demo.wait() == 0
    assert f"open http://{LOOPBACK}:{port} " in demo.log
