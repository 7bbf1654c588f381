"""The entry point."""

import sys

from typer import Typer

from schedwatch.errors import CommandError

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def schedwatch() -> None:
    """Says why Kubernetes scheduling is broken, with the evidence and the fix."""


def main() -> None:
    try:
        app()
    except CommandError as error:
        print(f"schedwatch: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
