"""The entry point."""

import sys
from typing import Annotated

from typer import Exit, Option, Typer

from connectors.errors import CommandError, UsageError
from schedwatch.commands.check import check
from schedwatch.commands.collect import collect
from schedwatch.commands.demo import demo
from schedwatch.commands.diagnose import diagnose
from schedwatch.commands.explain import explain
from schedwatch.commands.key import key
from schedwatch.commands.mcp import mcp
from schedwatch.commands.notify import notify
from schedwatch.commands.process import process
from schedwatch.commands.repartition import repartition
from schedwatch.commands.serve import serve
from schedwatch.commands.watch import watch
from schedwatch.commands.whatif import whatif
from schedwatch.notices import notice

_FLAGS_OF_KUBECTL = ("-n", "--namespace", "-o", "--output", "--context", "--kubeconfig")

app = Typer(
    help="Says why Kubernetes scheduling is broken, with the evidence and the fix.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (diagnose, explain, whatif, mcp, watch, collect, process, notify, serve, check, key, repartition, demo):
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


def kubectl_plugin() -> None:
    """kubectl takes its flags before the command too, as in `kubectl schedwatch -n shop explain deploy/web`."""
    words = sys.argv[1:]
    commands = {each.callback.__name__ for each in app.registered_commands if each.callback}
    for index, word in enumerate(words):
        if word in commands and (index == 0 or words[index - 1] not in _FLAGS_OF_KUBECTL):
            words = [word, *words[:index], *words[index + 1 :]]
            break
    main(words, "kubectl schedwatch")


def main(words: list[str] | None = None, name: str | None = None) -> None:
    try:
        app(words, prog_name=name)
    except CommandError as error:
        notice(str(error))
        sys.exit(error.exit_status)
    except MemoryError:
        notice("out of memory, so there is no result: allow it more memory, or give it less input at a time")
        sys.exit(UsageError.exit_status)
