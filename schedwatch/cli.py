"""The entry point."""

import sys
from typing import Annotated

from typer import Exit, Option, Typer

from connectors.errors import CommandError, UsageError
from schedwatch.commands.check import check
from schedwatch.commands.collect import collect
from schedwatch.commands.diagnose import diagnose
from schedwatch.commands.explain import explain
from schedwatch.commands.key import key
from schedwatch.commands.notify import notify
from schedwatch.commands.process import process
from schedwatch.commands.repartition import repartition
from schedwatch.commands.serve import serve
from schedwatch.commands.watch import watch
from schedwatch.notices import notice

app = Typer(
    help="Says why Kubernetes scheduling is broken, with the evidence and the fix.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (diagnose, explain, watch, collect, process, notify, serve, check, key, repartition):
    app.command()(command)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print("schedwatch", version("schedwatch"))
        raise Exit


@app.callback()
def _before_any_command(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except CommandError as error:
        notice(str(error))
        sys.exit(error.exit_status)
    except MemoryError:
        notice("out of memory, so there is no result: allow it more memory, or give it less input at a time")
        sys.exit(UsageError.exit_status)
