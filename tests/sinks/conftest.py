import asyncio
import time

import pytest

from tests.sinks.support import Driver, StandIn


@pytest.fixture
def stand_in():
    server = StandIn()
    yield server
    server.close()


@pytest.fixture
def drive():
    """`drive(make_sink)` gives a Driver whose clock starts at the real time, or `ago` seconds before it."""
    drivers = []

    def drive(make_sink, ago=0):
        drivers.append(Driver(runner, make_sink, time.time() - ago))
        return drivers[-1]

    with asyncio.Runner() as runner:
        yield drive
        for driver in drivers:
            runner.run(driver.sink.close())
