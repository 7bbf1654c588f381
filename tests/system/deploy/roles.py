"""Writes the collector's cluster-wide rules from the resources' declarations: `python -m tests.system.deploy.roles`."""

import re
from collections import defaultdict

from connectors.sources.kubernetes.resources import BY_USE
from tests.services.processes import CHECKOUT
from tests.system.deploy.support import CHART

ROLE = CHECKOUT / "deploy" / "collector-rbac.yaml"
OPENSHIFT_ROLE = CHECKOUT / "deploy" / "collector-rbac-openshift.yaml"
CHART_RULES = CHART / "templates" / "_rules.tpl"
_NOTE = "Written by `python -m tests.system.deploy.roles` from connectors/sources/kubernetes/resources."
_CLUSTER_RULES = re.compile(r"(^kind: ClusterRole\n.*?^rules:\n).*?(?=^---)", re.DOTALL | re.MULTILINE)


def _uses(*, openshift):
    """Each use with the lines of its rules. The required uses come first, and those that a setting controls last."""
    for use in sorted(BY_USE, key=lambda use: (not use.is_required, use.setting or "")):
        plurals = defaultdict(list)
        for resource in BY_USE[use]:
            if resource.is_openshifts == openshift:
                plurals[resource.group or '""', resource.name].append(resource.plural)
        lines = [f"# {'Required' if use.is_required else 'Optional'}, for {use.purpose}."]
        for (group, name), names in plurals.items():
            lines += [f"- apiGroups: [{group}]", f"  resources: [{', '.join(names)}]"]
            lines += [f"  resourceNames: [{name}]"] if name else []
            lines += [f"  verbs: [{', '.join(use.verbs)}]"]
        if plurals:
            yield use, lines


def _role(path, *, openshift):
    lines = [f"# {_NOTE}", *(line for _, rules in _uses(openshift=openshift) for line in rules)]
    return _CLUSTER_RULES.sub(lambda found: found[1] + "".join(f"  {line}\n" for line in lines), path.read_text(), 1)


def _chart_rules():
    sections = defaultdict(list)
    for openshift in (False, True):
        for use, lines in _uses(openshift=openshift):
            conditions = [".Values.rbac.openshift"] if openshift else []
            conditions += [f'dig "{use.setting}" true $live'] if use.setting else []
            sections[tuple(conditions)] += lines
    lines = ["{{- /* " + _NOTE + " */}}", '{{- define "schedwatch.clusterRules" }}']
    lines += ["{{- $live := .Values.settings.live | default dict }}"]
    for conditions, rules in sections.items():
        lines += [*("{{- if " + each + " }}" for each in conditions), *rules, *["{{- end }}"] * len(conditions)]
    return "\n".join([*lines, "{{- end }}\n"])


def generated():
    """The text that each file should have."""
    return {
        ROLE: _role(ROLE, openshift=False),
        OPENSHIFT_ROLE: _role(OPENSHIFT_ROLE, openshift=True),
        CHART_RULES: _chart_rules(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
