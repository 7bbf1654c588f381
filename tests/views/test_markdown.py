import re

import pytest
from markdown_it import MarkdownIt

from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Evidence, Fix, Subject
from schedwatch.views.markdown import markdown_report
from tests.commands.running import RECORDED, run
from tests.sinks.support import consequence, firing
from tests.web.support import MARKUP

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def tokens_of(markdown):
    return [each for token in PARSER.parse(markdown) for each in (token, *(token.children or ()))]


def report_quoting(text):
    fields = {"summary": text, "subject": Subject("Pod", "shop", text), "fixes": [Fix(text, text, text)]}
    root = firing(cluster=text, evidence=[Evidence(None, text, 1, text)], **fields)
    return markdown_report([root, consequence(root, **fields)], text)


def test_the_report_has_the_cause_what_followed_and_the_fix():
    tokens = tokens_of(run("diagnose", RECORDED / "no-leader-1.34", "--format=markdown").out)
    headings = [tokens[index + 2].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    assert headings[1].startswith("Critical: leader_election/no_leader")
    assert headings[2:7] == ["What happened", "Who waited", "What followed", "Evidence", "Fix"]
    assert any(token.info == "sh" and token.content.startswith("kubectl") for token in tokens)


@pytest.mark.parametrize(
    "text",
    [
        MARKUP,
        "```\n# heading\n````\n[link](http://example.com) ![image](x)",
        "- item",
        "1. item *a* _b_ ~~c~~ `d` &amp; \\",
        "a | b\n---|---\n\n    code\n===",
        "`@a` <@b> ``#1 www.example.com",
        "~~~ x",
    ],
)
def test_text_from_a_cluster_changes_no_structure_and_reads_the_same(text):
    def structure(tokens):
        return [token.type for token in tokens if token.type not in ("text", "code_inline")]

    tokens = tokens_of(report_quoting(text))
    assert structure(tokens) == structure(tokens_of(report_quoting("plain")))
    paragraphs = ["".join(child.content for child in token.children) for token in tokens if token.type == "inline"]
    assert " ".join(text.split()) in paragraphs
    assert [token.content for token in tokens if token.type == "fence"] == [text + "\n"] * 3


def test_what_a_tracker_would_link_is_put_in_code():
    plain = [token.content for token in tokens_of(report_quoting("@team see #12 at http://x")) if token.type == "text"]
    assert not [text for text in plain if "@" in text or "#" in text or "://" in text]


def test_the_report_has_the_headline_the_nodes_by_reason_and_alternatives_marked():
    report = run("diagnose", RECORDED / "missing-label-1.34", "--format=markdown").out
    assert f"**{CATALOG.headline('failed_scheduling', 'node_selector')}.**" in report
    assert re.search(r"^- 1 node .*: devops-control-plane$", report, re.M)
    assert re.search(r"^Alternative 1 of \d: Label devops-control-plane", report, re.M)
