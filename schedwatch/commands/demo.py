"""`schedwatch demo`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from connectors.errors import UsageError
from schedwatch.settings import Settings

_SECONDS_WITH_NO_TERMINAL = 30


def demo(
    folder: Annotated[Path, Argument(metavar="DIR", help="Each sub-folder is a recorded cluster, as in examples/.")],
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Serve the fleet page here.")] = "127.0.0.1:8080",
    seconds: Annotated[
        float | None, Option(min=0, help="End after this time. Default: at Ctrl-C, or 30 s where there is no terminal.")
    ] = None,
) -> None:
    """Replay recorded incidents as if they were happening now, and show them on the page. It sends no alert."""
    from schedwatch.demonstration import demonstrate
    from schedwatch.service import run_service

    if not (folders := sorted(path for path in folder.glob("*") if path.is_dir())):
        raise UsageError(f"{folder} has no sub-folder: give the folder `examples` of schedwatch's source")
    if seconds is None and not sys.stdout.isatty():
        seconds = _SECONDS_WITH_NO_TERMINAL
    run_service(lambda service: demonstrate(folders, Settings(listen=listen), service, seconds), None)
