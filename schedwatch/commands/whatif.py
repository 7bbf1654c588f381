"""`schedwatch whatif`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from connectors.errors import UsageError
from pipeline.model.json_text import json_line
from schedwatch.commands import options
from schedwatch.garbage import collect_garbage_rarely
from schedwatch.inputs import SavedInput
from schedwatch.settings import load_settings

_Words = list[str] | None
_NODES = "NODE|LABEL=VALUE"


def whatif(
    more_paths: Annotated[_Words, Argument(metavar="[PATH]...", help="More paths for --from.")] = None,
    applied: Annotated[_Words, Option("--apply", metavar="PATH", help="Manifests; - for standard input.")] = None,
    scales: Annotated[_Words, Option("--scale", metavar="NS/KIND/NAME=N", help="As in shop/deploy/web=20.")] = None,
    drains: Annotated[_Words, Option("--drain", metavar=_NODES, help="As kubectl drain would.")] = None,
    losses: Annotated[_Words, Option("--lose", metavar=_NODES, help="These nodes stop answering.")] = None,
    lose_each: Annotated[str | None, Option(metavar="LABEL", help="One trial for each value of the label.")] = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", metavar="NS", help="For what names none.")] = None,
    paths: Annotated[_Words, Option("--from", metavar="PATH", help="Saved objects, in place of a cluster.")] = None,
    output: Annotated[
        options.Format, Option("--format", "--output", "-o", help="json is a line for each trial.")
    ] = "text",
    kubeconfig: options.Kubeconfig = None,
    context: Annotated[str | None, Option(metavar="NAME", help="A kubeconfig context.")] = None,
    config: options.Config = None,
) -> None:
    """Say what would be left waiting after a change. It changes nothing, and exits with 1 unless all would fit.

    --apply, --scale, --drain and --lose can be repeated and combined.
    """
    from pipeline.placement.whatif.requests import Question
    from pipeline.placement.whatif.trial import BadTrial
    from schedwatch.manifest_files import read_manifests
    from schedwatch.questions import what_if
    from schedwatch.views.whatif import print_answer

    if more_paths and not paths:
        raise UsageError(f"{more_paths[0]} needs a flag before it: --apply for manifests, or --from for saved objects")
    paths = paths and paths + (more_paths or [])
    if [*(applied or ()), *(paths or ())].count("-") > 1:
        raise UsageError("standard input can be read only once: give a file to --apply or to --from")
    try:
        question = Question(
            applied=applied or (), scales=scales or (), drains=drains or (), losses=losses or (), lose_each=lose_each
        )
    except BadTrial as error:
        raise UsageError(str(error)) from error
    settings = load_settings(config, kubeconfig=kubeconfig, contexts=[context] if context else None)
    saved = SavedInput(paths, settings, "default") if paths else None
    collect_garbage_rarely()
    all_fit = True
    for number, found in enumerate(what_if(question, read_manifests(question.applied), namespace, saved, settings)):
        all_fit &= found.fits is True
        if output == "json":
            sys.stdout.buffer.write(json_line(found))
        else:
            print(end="\n" * bool(number))
            print_answer(found)
        sys.stdout.flush()
    if not all_fit:
        raise Exit(1)
