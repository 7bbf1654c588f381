"""The entry point."""

import sys

from typer import Typer

from schedwatch.commands.collect import collect
from schedwatch.commands.diagnose import diagnose
from schedwatch.commands.notify import notify
from schedwatch.commands.process import process
from schedwatch.errors import CommandError
from schedwatch.notices import notice

app = Typer(
    help="Says why Kubernetes scheduling is broken, with the evidence and the fix.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (diagnose, collect, process, notify):
    app.command()(command)


def main() -> None:
    try:
        app()
    except CommandError as error:
        notice(str(error))
        sys.exit(error.exit_status)
