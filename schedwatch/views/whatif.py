"""The answer to a trial, for a terminal."""

from pipeline.model.text import counted, listing
from pipeline.placement.whatif.trial import Answer
from schedwatch.views.text import Page, print_fix

_VERDICTS = {True: ("FITS", "bold green"), False: ("DOES NOT FIT", "bold red"), None: ("CANNOT TELL", "bold yellow")}
_MOST_WORKLOADS = 15


def print_answer(found: Answer) -> None:
    page = Page()
    page.line(_VERDICTS[found.fits], (f"  {found.trial}", "bold"))
    page.paragraph(found.summary, 2)
    if found.waiting:
        page.line(("\n  Would wait" if found.fits is False else "\n  Might wait", "bold"))
    for each in found.waiting[:_MOST_WORKLOADS]:
        order = ", in some orders" * each.depends_on_order
        page.line(
            "    ",
            (each.workload, "cyan"),
            f"  {each.placed:,} of {each.desired:,} placed{order}  ",
            (each.cause, "dim"),
        )
        page.paragraph(each.detail, 6)
    if rest := found.waiting[_MOST_WORKLOADS:]:
        page.line((f"    and {counted(len(rest), 'more workload')}. --format json lists them all.", "dim"))
    if found.drain_stops:
        page.line(("\n  The drain would stop", "bold"))
    for stop in found.drain_stops[:_MOST_WORKLOADS]:
        page.paragraph(f"On {stop.node}, at {listing(stop.pods)}. {stop.detail}.", 4)
    print_remedies(page, found)
    if found.not_checked:
        page.line(("\n  Not checked", "bold"))
    for text in found.not_checked:
        page.paragraph(text, 4)


def print_remedies(page: Page, found: Answer) -> None:
    if found.fixes:
        page.line(("\n  What it would take", "bold"))
    for fix in found.fixes:
        print_fix(page, fix)
