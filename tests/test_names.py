"""One name means one thing."""

import ast
from collections import defaultdict

from tests.services.processes import CHECKOUT


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for package in ("pipeline", "connectors", "schedwatch"):
        for path in (CHECKOUT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(str(path.relative_to(CHECKOUT)))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
