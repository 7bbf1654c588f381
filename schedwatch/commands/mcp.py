"""`schedwatch mcp`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from connectors.errors import UsageError
from schedwatch.commands import options
from schedwatch.settings import load_settings


def mcp(
    contexts: Annotated[
        list[str] | None, Option("--context", metavar="NAME", help="A context to read. Repeatable.")
    ] = None,
    folders: Annotated[
        list[Path] | None,
        Option("--folder", metavar="DIR", exists=True, file_okay=False, help="A folder of saved input. Repeatable."),
    ] = None,
    page: Annotated[str | None, Option(metavar="URL", help="The fleet page, of `serve` or `watch --listen`.")] = None,
    kubeconfig: options.Kubeconfig = None,
    config: options.Config = None,
) -> None:
    """Offer diagnose, explain, whatif and the fleet's incidents as read-only MCP tools, on stdio.

    It reads only the contexts, folders and page that are named here.
    """
    if not find_spec("mcp"):
        raise UsageError("`schedwatch mcp` needs the extra `mcp`: install schedwatch as in pipx install '.[mcp]'")
    from schedwatch.agents.reach import AgentReach
    from schedwatch.agents.tools import server_for

    server_for(AgentReach(load_settings(config, kubeconfig=kubeconfig, contexts=contexts), folders or [], page)).run()
