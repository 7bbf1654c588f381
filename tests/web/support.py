"""The real server on a board that a test fills, and diagnoses from recorded incidents to fill it with."""

import asyncio
import threading
from concurrent.futures import Future

import msgspec
import requests

from pipeline.engine import LocalEngine
from pipeline.fleet.report import fleet_incident
from pipeline.model.digest import digest_of
from pipeline.model.ids import diagnosis_id
from pipeline.model.policy import FleetPolicy
from schedwatch.service import Service
from schedwatch.settings import Settings
from schedwatch.web.board import Board
from schedwatch.web.server import serving
from tests.placement.objects import node, pod, refused
from tests.services.cache import require
from tests.services.processes import LOOPBACK, free_port
from tests.stream.harness import records_of

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>\"'><b id=bold>{{7*7}}</b>"
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1100, "height": 640}


def launch_chromium(playwright):
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    return playwright.chromium.launch(executable_path=require("chromium", "Chromium (Debian: chromium)"), args=offline)


def refresh(tab):
    """Does now what the page does every few seconds."""
    tab.evaluate("refresh()")


def fleet_incident_of(members):
    """As the fleet stage describes these diagnoses."""
    digests = [digest_of(msgspec.structs.replace(each, facts={"problem": "one problem"})) for each in members]
    return fleet_incident(diagnosis_id("", "fleet_incident", members[0].id), digests, [], 0)


def objects_with_markup(markup=MARKUP):
    """In a pod's message, and in a label that reaches the summary and a command."""
    target = pod(nodeSelector={"key": markup[:60]})
    message = f"0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. {markup}"
    items = [node("a"), refused(target, message), refused(pod("other"), f"0/1 nodes are available: 1 {markup}.")]
    return msgspec.json.encode({"kind": "List", "items": items})


def play(board, cases):
    """`cases` gives each cluster its recorded case and its labels."""
    engine = LocalEngine(FleetPolicy())
    for cluster, (case, labels) in cases.items():
        for record in records_of(case, cluster):
            for diagnosis in engine.apply(msgspec.structs.replace(record, labels=labels)):
                board.add(diagnosis)
    board.show_clusters(engine.profiles())


class Site:
    def __init__(self, sinks=None, **web):
        port = free_port()
        # Why the page is not to be believed, if a test says so.
        self.warning = None
        self.url = f"http://{LOOPBACK}:{port}/"
        self._settings = msgspec.convert({"listen": f"{LOOPBACK}:{port}", "web": web, "sinks": sinks or {}}, Settings)
        self.board = Board(self._settings.web.history)

    def __enter__(self):
        async def run():
            service = Service()
            async with serving(self.board, service, self._settings, lambda: self.warning):
                started.set_result((asyncio.get_running_loop(), service))
                await service.stop.wait()

        started = Future()
        self._thread = threading.Thread(target=asyncio.run, args=(run(),))
        self._thread.start()
        self._loop, self._service = started.result(60)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._service.stop.set)
        self._thread.join()

    def add(self, *diagnoses):
        """While it is being asked."""
        for diagnosis in diagnoses:
            self._loop.call_soon_threadsafe(self.board.add, diagnosis)

    def get(self, path="", **options):
        return requests.get(self.url + path, timeout=60, **options)
