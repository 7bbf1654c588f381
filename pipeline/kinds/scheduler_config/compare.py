"""Whether a scheduler runs with the configuration that it was meant to have."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.text import listing
from pipeline.parse.fields import mapping, mappings
from pipeline.parse.yaml_text import UnreadableYaml, load_yaml

# Flags can override the other sections, such as leaderElection, without anything being wrong.
_COMPARED = ("profiles", "extenders", "percentageOfNodesToScore", "parallelism", "podMaxBackoffSeconds")
_DURATION = lazy_pattern(r"(?:[\d.]+(?:h|m|s|ms))+")
_MAP_KEY = lazy_pattern(r"(\w+):\{\}")


class Mismatch(NamedTuple):
    effective: str
    intended: str


def compare(intended: dict[str, Any], in_use: dict[str, str]) -> Mismatch | None:
    """`in_use` holds what the scheduler logged at start, by the form that it took."""
    if intended.get("kind") == "Policy":
        return _compare_policy(intended, in_use)
    if "document" in in_use:
        wanted = {key: intended[key] for key in _COMPARED if key in intended}
        effective = effective_config(in_use["document"])
        if effective and (lacking := list(_differences(wanted, effective, ""))):
            return Mismatch(listing(found for _, found in lacking), listing(meant for meant, _ in lacking))
    elif in_use.get("flag") == "" and any(key in intended for key in _COMPARED):
        return Mismatch("the defaults, as it was started without --config", "the KubeSchedulerConfiguration")
    return None


def effective_config(document: str) -> dict[str, Any]:
    """Empty if the logged document was cut short, since it would then seem to lack the rest."""
    try:
        found = mapping(next(iter(load_yaml(document)), None))
    except UnreadableYaml:
        return {}
    return found if "profiles" in found else {}


def _compare_policy(policy: dict[str, Any], in_use: dict[str, str]) -> Mismatch | None:
    wanted = {form: _names(policy.get(form)) for form in ("predicates", "priorities")}
    description = f"the Policy with {listing([*wanted['predicates'], *wanted['priorities']]) or 'its extenders'}"
    if "provider" in in_use:
        return Mismatch(in_use["provider"], description)
    running = {form: names_in_map(in_use[form]) for form in wanted if form in in_use}
    # Some predicates are mandatory and always added; priorities are exactly those of the Policy.
    absent = [name for form, names in running.items() for name in wanted[form] if name not in names]
    if absent:
        return Mismatch(f"a configuration without {listing(absent)}", description)
    if wanted["priorities"] and (extra := sorted(running.get("priorities", set()) - set(wanted["priorities"]))):
        return Mismatch(f"a configuration that also has {listing(extra)}", description)
    return None


def names_in_map(text: str) -> set[str]:
    """The keys of a Go set, as older schedulers log their predicates and priorities."""
    return set(_MAP_KEY.findall(text))


def _names(entries: object) -> list[str]:
    return [str(entry["name"]) for entry in mappings(entries) if "name" in entry]


def _identity(entry: dict[str, Any], path: str) -> object:
    if path == "profiles":
        return entry.get("schedulerName") or DEFAULT_SCHEDULER
    return entry.get("name") or entry.get("urlPrefix")


def _differences(wanted: object, found: object, path: str) -> Iterator[tuple[str, str]]:
    """Where `found` lacks something of `wanted`, as (what was meant, what is there). Defaults may add anything."""
    if isinstance(wanted, dict):
        there = mapping(found)
        for key, value in wanted.items():
            # The scheduler folds `disabled` into its list of plugins, and states its own API version.
            if key not in ("apiVersion", "kind", "disabled"):
                yield from _differences(value, there.get(key), f"{path}.{key}".lstrip("."))
        disabled = _names(wanted.get("disabled"))
        if path.endswith("multiPoint"):
            still_on = (set(disabled) - set(_names(wanted.get("enabled")))) & set(_names(there.get("enabled")))
            yield from ((f"{name} disabled", f"{name} enabled") for name in sorted(still_on))
        else:
            on = [name for name in disabled if name not in ("*", *_names(there.get("disabled")))]
            yield from ((f"{name} disabled in {path}", f"{name} enabled") for name in on)
    elif isinstance(wanted, list):
        for entry in mappings(wanted):
            name = _identity(entry, path)
            twin = next((other for other in mappings(found) if _identity(other, path) == name), None)
            if name and twin is None:
                yield f"{name} in {path}", f"no {name} in {path}"
            elif name:
                yield from _differences(entry, twin, f"{path}[{name}]")
    elif wanted and wanted != found and not _DURATION.fullmatch(str(wanted)):
        yield f"{path}={wanted}", f"{path}={found}" if found is not None else f"no {path}"
