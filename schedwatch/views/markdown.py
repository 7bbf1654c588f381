"""The report for a ticket, in CommonMark. Text from clusters makes no markup, link or mention in it."""

import re
from collections.abc import Iterator

from pipeline.model.diagnosis import Diagnosis, Fix
from pipeline.model.records import NodesWithReason
from pipeline.model.text import counted, listing, printable, shorten
from schedwatch.views import wording
from schedwatch.views.conclusion import Conclusion
from schedwatch.views.facts import node_groups_of
from schedwatch.views.incidents import Incident, group_incidents

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])")
# Trackers link these even when they are escaped, but never inside code.
_LINKABLE = re.compile(r"@|://|www\.|#\d")
_MOST_EVIDENCE = 5
_LONGEST_EVIDENCE = 600


def markdown_report(diagnoses: list[Diagnosis], what_was_read: str, conclusion: Conclusion | None = None) -> str:
    incidents = group_incidents(diagnoses)
    conclusion = conclusion or Conclusion(wording.outcome(incidents))
    harmless = [incident for incident in incidents if wording.is_harmless(incident)]
    blocks = ["# Scheduling report", f"**{conclusion.headline}** {_text(what_was_read)}", *_basis(conclusion)]
    blocks += [block for incident in incidents if not wording.is_harmless(incident) for block in _incident(incident)]
    if harmless:
        blocks.append(f"## {counted(len(harmless), 'episode')} that needed nobody")
        blocks.append("\n".join(_item(depth, each) for incident in harmless for depth, each in incident.chain))
    return "\n\n".join(blocks) + "\n"


def _basis(conclusion: Conclusion) -> Iterator[str]:
    if conclusion.basis:
        yield _text(conclusion.basis)
    if conclusion.command:
        yield _fenced(conclusion.command, "sh")
    for unknown in conclusion.unknown:
        yield unknown.heading
        yield _fenced("\n".join(f"{count:>6,}  {text}" for text, count in unknown.commonest), "text")


def _incident(incident: Incident) -> Iterator[str]:
    root = incident.root
    severity = wording.shown_severity(root).capitalize()
    yield f"## {severity}: {_text(wording.title(root))} on {_text(root.cluster or 'the fleet')}"
    yield f"**{_text(wording.headline(root))}.**"
    yield _text(root.summary)
    yield f"{_text(wording.state(root).capitalize())}; {wording.period(root)}. Trace {_code(root.trace_id)}."
    if len(incident.chain) > 1:
        yield "### What followed"
        yield "\n".join(_item(depth - 1, effect) for depth, effect in incident.chain[1:])
    if root.facts.get("node_groups"):
        yield from _node_groups(root)
    yield "### Evidence"
    for evidence in root.evidence[:_MOST_EVIDENCE]:
        yield f"{_code(wording.origin(evidence))} {wording.moment(evidence.time)}".rstrip()
        yield _fenced(shorten(evidence.text, _LONGEST_EVIDENCE), "text")
    for diagnosis in [root, *(each for each in incident.diagnoses[1:] if each.alerting)]:
        if diagnosis.fixes and diagnosis.state == "firing":
            yield "### Fix" if diagnosis is root else f"### Fix for {_code(wording.title(diagnosis))}"
            yield from _fixes(diagnosis.fixes)


def _fixes(fixes: list[Fix]) -> Iterator[str]:
    for index, fix in enumerate(fixes):
        yield _text(f"{wording.fix_prefix(fixes, index)} {fix.summary}")
        yield from (_fenced(text, language) for text, language in ((fix.command, "sh"), (fix.manifest, "yaml")) if text)


def _node_groups(diagnosis: Diagnosis) -> Iterator[str]:
    def line(group: NodesWithReason) -> str:
        more = [f"{group.count - len(group.nodes):,} more"] if group.count > len(group.nodes) else []
        names = [*group.nodes, *more]
        return "- " + _text(f"{counted(group.count, 'node')} {group.reason}: {listing(names, len(names))}")

    yield "### Why no node fits"
    yield "\n".join(map(line, node_groups_of(diagnosis)))
    if command := diagnosis.facts.get("explain_command"):
        yield "To see every node:"
        yield _fenced(command, "sh")


def _item(depth: int, diagnosis: Diagnosis) -> str:
    facts = f"{diagnosis.cluster or 'fleet'}; {wording.state(diagnosis)}; {wording.period(diagnosis)}"
    return f"{'  ' * depth}- {_code(wording.title(diagnosis))} ({_text(facts)}): {_text(diagnosis.summary)}"


def _text(text: str) -> str:
    words = printable(text).split()
    words = [_code(word) if _LINKABLE.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in words]
    return _OPENS_A_BLOCK.sub(r"\1\\\2", " ".join(words))


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    fence, padding = _longer_than_any_in(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _fenced(text: str, language: str) -> str:
    text = printable(text).rstrip("\n")
    fence = _longer_than_any_in(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _longer_than_any_in(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
