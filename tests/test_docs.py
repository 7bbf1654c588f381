"""The manual's commands run, its links lead somewhere, and it names everything that a user can meet."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import inspect
from typer.main import get_command

from schedwatch.cli import app
from schedwatch.settings import Settings
from tests.schema import CAUSES
from tests.services.processes import CHECKOUT

PAGES = {
    path: path.read_text()
    for path in [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
}
README, DIAGNOSES = PAGES[CHECKOUT / "README.md"], PAGES[CHECKOUT / "docs/diagnoses.md"]
RUNBOOKS = CHECKOUT / "pipeline/kinds"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def shell(command, folder=CHECKOUT):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_shows_what_its_commands_print():
    shown = re.findall(r"```console\n\$ (.*?)\n(.*?)```", README, re.S)
    assert shown
    for command, output in shown:
        assert shell(f"{command} || test $? = 1") == output
    for target in re.findall(r"(?:^|`)make (\w+)", README, re.M):
        assert shell(f"make --dry-run {target}")


@pytest.mark.slow
def test_the_first_steps_of_the_guide_run(tmp_path):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    commands = re.search(r"```sh\n(.*?)```", PAGES[CHECKOUT / "docs/getting-started.md"], re.S)[1].splitlines()
    printed = [shell(command, tmp_path) for command in commands]
    assert ["lease_lost" in printed[0], "lease_lost" in printed[1], "kubectl label" in printed[2]] == [True] * 3
    assert "no_leader" in (tmp_path / "report.html").read_text()


@each_page
def test_every_command_and_flag_exists(page):
    commands = get_command(app).commands
    text = PAGES[page].replace("\\\n", " ")
    for line in re.findall(r"(?:^ *(?:\w+=\S+ )?|`)schedwatch ([a-z]+ [^`#\n]*)", text, re.M):
        if used := set(re.findall(r"(?<!\S)--[a-z-]+", line)):
            assert used <= {flag for parameter in commands[line.split()[0]].params for flag in parameter.opts}, line


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[path], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target


def test_every_page_is_in_the_readme():
    assert [page.name for page in list(PAGES)[1:] if f"({page.relative_to(CHECKOUT)})" not in README] == []


@pytest.mark.parametrize("kind", CAUSES)
def test_every_kind_and_cause_has_its_runbook(kind):
    runbook = (RUNBOOKS / kind / "runbook.md").read_text()
    assert [cause for cause in CAUSES[kind] or () if f"`{cause}`" not in runbook] == []
    # A `runbook_url` that names a copy of diagnoses.md ends in this anchor.
    assert f'<a id="{kind}"></a>[`{kind}`](../pipeline/kinds/{kind}/runbook.md)' in DIAGNOSES


def test_runbooks_link_only_to_each_other_since_the_manual_is_not_served_with_them():
    texts = {f"../{path.parent.name}/runbook.md": path.read_text() for path in RUNBOOKS.glob("*/runbook.md")}
    targets = {link for text in texts.values() for link in re.findall(r"\]\((?!https:)([^)]*)\)", text)}
    assert targets
    assert targets <= texts.keys()


def keys_of(kind):
    for field in kind.fields if isinstance(kind, inspect.StructType) else ():
        yield field.encode_name
        yield from keys_of(field.type)


def test_every_setting_is_documented():
    texts = [*PAGES.values(), *(path.read_text() for path in RUNBOOKS.glob("*/runbook.md"))]
    quoted = {word for text in texts for span in re.findall("`([^`\n]+)`", text) for word in span.split(".")}
    assert set(keys_of(inspect.type_info(Settings))) - quoted == set()
