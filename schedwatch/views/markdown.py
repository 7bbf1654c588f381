"""The report for a ticket, in CommonMark. Text from clusters makes no markup, link or mention in it."""

import re
from collections.abc import Iterator

from pipeline.model.diagnosis import Diagnosis, Fix
from pipeline.model.records import NodesWithReason
from pipeline.model.text import counted, listing, printable, shorten
from schedwatch.views import story, wording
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
    serious, ends = [incident for incident in incidents if not wording.is_harmless(incident)], conclusion.ends
    opening = f"**{conclusion.headline}** {_text(what_was_read)} {wording.input_end(ends)}".rstrip()
    blocks = ["# Scheduling report", opening, *_basis(conclusion)]
    if len({incident.root.cluster for incident in serious}) > 1:
        blocks += ["## Contents", "\n".join(f"1. {_title(each)} ({_when(each.root, ends)})" for each in serious)]
    blocks += [block for incident in serious for block in _incident(incident, ends)]
    if harmless:
        blocks.append(f"## {counted(len(harmless), 'episode')} that needed nobody")
        blocks.append("\n".join(_item(depth, each, ends) for incident in harmless for depth, each in incident.chain))
    return "\n\n".join(blocks) + "\n"


def markdown_of(incidents: list[Incident], ends: wording.Ends) -> str:
    """An incident from the page, and its members if it has any."""
    known = [f"As known at {wording.moment(now)}."] if (now := ends.get(incidents[0].root.cluster)) else []
    return "\n\n".join([*(block for each in incidents for block in _incident(each, ends)), *known]) + "\n"


def _title(incident: Incident) -> str:
    root = incident.root
    severity = wording.shown_severity(root).capitalize()
    return f"{severity}: {_text(wording.title(root))} on {_text(root.cluster or 'the fleet')}"


def _when(diagnosis: Diagnosis, ends: wording.Ends) -> str:
    return f"{wording.state(diagnosis)}; {wording.period(diagnosis, ends)}"


def _story(incident: Incident, ends: wording.Ends) -> Iterator[str]:
    if moments := story.moments_of(incident):
        yield "### What happened"
        steps = (each.what if each.is_a_change else f"{wording.name(each.diagnosis)}: {each.what}" for each in moments)
        times = (wording.moment(each.time) or "Before" for each in moments)
        yield "\n".join(f"- {time}: {_text(step)}" for time, step in zip(times, steps, strict=True))
    if workloads := story.who_waited(incident, ends):
        yield "### Who waited"
        yield "\n".join(f"- {_code(each.name)}: {_text(_wait(each))}" for each in workloads)


def _wait(workload: story.WaitingWorkload) -> str:
    since, waited = f"from {wording.moment(workload.since)}" if workload.since else "", workload.waited
    words = (since, waited and f"for {waited}{' so far' * workload.is_waiting}", workload.state)
    return ", ".join(filter(None, words))


def _basis(conclusion: Conclusion) -> Iterator[str]:
    if conclusion.basis:
        yield _text(conclusion.basis)
    if conclusion.command:
        yield _fenced(conclusion.command, "sh")
    for unknown in conclusion.unknown:
        yield unknown.heading
        yield _fenced("\n".join(f"{count:>6,}  {text}" for text, count in unknown.commonest), "text")


def _incident(incident: Incident, ends: wording.Ends) -> Iterator[str]:
    root = incident.root
    yield f"## {_title(incident)}"
    yield f"**{_text(wording.headline(root))}.**"
    yield _text(root.summary)
    yield f"{_text(wording.state(root).capitalize())}; {wording.period(root, ends)}. Trace {_code(root.trace_id)}."
    yield from _story(incident, ends)
    if len(incident.chain) > 1:
        yield "### What followed"
        yield "\n".join(_item(depth - 1, effect, ends) for depth, effect in incident.chain[1:])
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


def _item(depth: int, diagnosis: Diagnosis, ends: wording.Ends) -> str:
    facts = f"{diagnosis.cluster or 'fleet'}; {_when(diagnosis, ends)}"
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
