"""`whatif` and `explain` on files, as a person or a CI gate runs them."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.placement.test_whatif import ZONES, manifest, running
from tests.services.processes import CHECKOUT, clean_environment

CHART = """\
---
# Source: web/templates/empty.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rules.example.com}
spec: {operators: [=, "!="], since: 2020-01-01}
---
"""


@pytest.fixture
def run(tmp_path):
    objects = [*ZONES, *running("Deployment", "web", ["a1", "b1", "c1"], "3")]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))

    def run(*words, given=b"", entry="main"):
        command = [sys.executable, "-c", f"from schedwatch.cli import {entry}; {entry}()", *words]
        env = clean_environment() | {"PYTHONPATH": str(CHECKOUT)}
        done = subprocess.run(command, cwd=tmp_path, env=env, input=given, capture_output=True)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_gate_reads_a_rendered_chart_and_gets_json_and_an_exit_status(run, encoding):
    for replicas, status in ((3, 0), (4, 1)):
        text = (CHART + yaml.safe_dump(manifest("api", replicas))).replace("\n", "\r\n").encode(encoding)
        code, printed, _ = run("whatif", "--apply", "-", "--from", "cluster.json", "-o", "json", given=text)
        answer = json.loads(printed)
        assert (code, answer["schema"], answer["trial"], answer["fits"]) == (status, 1, "apply -", not status)
    assert answer["waiting"][0].items() >= {"workload": "shop/api", "desired": 4, "placed": 3}.items()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (b"", "holds no manifest"),
        (yaml.safe_dump(manifest()).encode() + b"---\nkind: [", "is not valid YAML"),
        (b"kind: Deployment\nspec:\n  replicas: {{ .Values.n }}\n", "helm template"),
        (b"replicaCount: 3\n", "has no kind"),
        (b"kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 3}\n", "not a patch"),
        (yaml.safe_dump(manifest(cpu="1 core")).encode(), "is not a quantity"),
    ],
)
def test_a_manifest_that_is_not_understood_in_full_passes_no_gate(run, given, said):
    code, printed, error = run("whatif", "--apply", "-", "--from", "cluster.json", given=given)
    assert (code, printed, said in error) == (2, "", True), error


def test_the_text_names_who_would_wait_and_what_it_would_take(run):
    code, printed, _ = run("whatif", "--lose", "a1", "--from", "cluster.json")
    assert (code, printed.splitlines()[0]) == (1, "DOES NOT FIT  lose a1")
    assert "shop/web  2 of 3 placed  insufficient_resources" in printed
    assert "Add 1 node like" in printed


@pytest.mark.parametrize("paths", [["cluster.json", "-"], ["-", "cluster.json"]])
def test_explain_judges_all_replicas_of_a_manifest_also_where_its_workload_exists(run, paths):
    def explain(item):
        words = ("-n", "shop", "-o", "json", "explain", f"deploy/{item['metadata']['name']}", "--from", *paths)
        code, printed, error = run(*words, given=yaml.safe_dump(item).encode(), entry="kubectl_plugin")
        assert code == 0, error
        return json.loads(printed)

    found = explain(manifest("api", 10))
    assert (found["fit"], found["headline"]) == (
        "full",
        "Deployment shop/api would get a node for only 3 of 10 replicas",
    )
    assert explain(manifest("api", 3))["fit"] == "fits"
    assert explain(manifest("web", 3, "5"))["fit"] == "never"
