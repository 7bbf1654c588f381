"""Every older format of a snapshot is read here, as plain JSON. Ids and revisions stay as they were.

Version 1 kept what was published in a ledger, apart from ten types of episode. A field that is left over is ignored.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from pipeline.kinds.registry import CATALOG
from pipeline.model.kinds import Finding

Json = dict[str, Any]

_STEPS = {"recovered": "recover", "deleted": "delete", "expired": "expire"}
_ORDINARY_QUEUEING = ("quota_in_use", "accepted", "gated")


def fleet_from_version_1(state: Json) -> Json:
    """A critical incident has paged for the members that it had."""
    firing = {id_: each for id_, each in state.get("incidents", {}).items() if each["state"] == "firing"}
    page = {"opened": 0.0, "last_join": 0.0}
    pages = {id_: [page | each["facts"]] for id_, each in firing.items() if each["severity"] == "critical"}
    return state | {"pages": pages}


def cluster_from_version_1(cluster: Json) -> Json:
    ledger, old = cluster["ledger"], cluster.get("detectors", {})
    entries = {(each["finding"]["kind"], each["finding"]["key"]): each for each in ledger.get("entries", {}).values()}
    over_limit, labels = ledger.get("overflow", {}).get("left_out", {}), ledger.get("labels", {})
    for id_, entry in ledger.get("entries", {}).items():
        entry["publication"] = _publication(entry, labels, is_over_limit=id_ in over_limit)
    detectors: Json = {}
    for name, (old_name, field, convert) in _DETECTORS.items():
        state, kind = old.get(old_name, {}), name.partition(".")[0]
        episodes = {}
        for key, episode in state.get(field, {}).items():
            entry = entries.pop((kind, key), None)
            episodes[key] = {"key": key, "group": key.rpartition("@")[0]} | episode | _concluded(entry)
            episodes[key] |= convert(episode | {"key": key}, entry["finding"] if entry else {}, state)
        settled = {key: _STEPS[resolution] for key, resolution in state.get("settled", {}).items()}
        detectors[name] = state | {"episodes": episodes, "settled": settled}
    for (kind, key), entry in entries.items():
        # An episode that its detector had dropped is kept where nothing judges it, so it can only end.
        name, own = kind if kind in _WITHOUT_EPISODES else "alert_overflow", _WITHOUT_EPISODES.get(kind, _nothing)
        episode = {"key": key, "updated": entry["finding"]["updated"]} | _concluded(entry) | own(entry["finding"])
        detectors.setdefault(name, {"episodes": {}})["episodes"][key] = episode
    listed = old.get("queues", {}).get("listed", {})
    return cluster | {
        **{name: ledger[name] for name in ("maintenance", "revision_floor") if name in ledger},
        **{name: value for name, value in old.get("telemetry", {}).items() if name in ("clock_offset", "paused_for")},
        "state": (scene := cluster.get("scene", {}))
        | {"labels": labels, "listed": listed, "judged_at": scene.get("clock", 0.0)},
        "detectors": detectors,
    }


def _publication(entry: Json, labels: Json, *, is_over_limit: bool) -> Json | None:
    if not entry.get("revision"):
        return None
    old, kind = entry["finding"], CATALOG.kinds[entry["finding"]["kind"]]
    finding = old | {"can_explain": old.get("blocking", False), "impact": old.get("facts", {}).get("impact")}
    # The ledger had its latest finding, whose end or details may not have been published yet.
    finding["outline"] = "unpublished" if entry.get("has_new_detail", True) else ""
    if entry.get("is_firing"):
        finding |= {"ended": None, "resolution": None, "superseded_by": None}
    else:
        finding["resolution"] = _phase(old)
    facts = old.get("facts", {})
    problem = kind.problem(msgspec.convert(finding, Finding), msgspec.convert(facts, kind.facts))
    names = ("severity", "alerting", "caused_by", "root", "is_muted", "root_kind", "namespaces")
    decision = dict(zip(names, entry["standing"], strict=False))
    return {
        "revision": entry["revision"],
        "finding": finding,
        "description": old | {"facts": facts | {"problem": problem}, "labels": labels | old.get("labels", {})},
        "decision": decision
        | {"impact": finding["impact"], "peak_impact": finding["impact"], "is_over_limit": is_over_limit}
        | {"root": decision["caused_by"] and decision["root"]},
        "peak_severity": entry.get("peak", "info"),
        "time": entry.get("published_at", 0.0),
        "changed_at": entry.get("changed_at"),
        "ending_since": entry.get("lingers_since"),
    }


def _phase(finding: Json) -> str:
    return "superseded" if finding.get("superseded_by") else str(finding.get("resolution", "recovered"))


def _concluded(entry: Json | None) -> Json:
    """What the ledger knew of an episode."""
    if entry is None:
        return {}
    finding = entry["finding"]
    end = {"ended": finding["ended"], "phase": _phase(finding)} if finding.get("ended") is not None else {}
    known = {"started": finding["started"], "superseded_by": finding.get("superseded_by")}
    return known | end | {"publication": entry["publication"]}


def _nothing(*_: Json) -> Json:
    return {}


def _span(episode: Json, *_: Json) -> Json:
    return {"started": episode["first"], "updated": episode["last"]}


def _api_outage(episode: Json, *_: Json) -> Json:
    return _span(episode) | {"symptoms": episode["causes"], "latest_symptom": next(reversed(episode["causes"]))}


def _auth(episode: Json, *_: Json) -> Json:
    cause = episode["cause"]
    return _span(episode) | {"errors": {cause: episode["detail"]}, "symptoms": {cause: 0.0}}


def _failing_pod(episode: Json, *_: Json) -> Json:
    return _span(episode) | {"is_deleted": episode.get("resolution") == "deleted"}


def _by_label(workloads: list[Json]) -> Json:
    return {f"{each.get('kind') or ''} {each['namespace'] or ''}/{each['name'] or ''}": each for each in workloads}


def _evictions(episode: Json, *_: Json) -> Json:
    return _span(episode) | {"workloads": _by_label(episode.get("workloads", []))}


def _node_outage(episode: Json, finding: Json, _state: Json) -> Json:
    facts = finding.get("facts", {})
    first = [episode["started"], episode["source"], None, episode.get("first_detail", "")]
    return {
        "group": episode["latest"]["key"],
        "phase": "open" if episode.get("ended") is None else "recovered",
        "ended": episode.get("ended"),
        "workloads": _by_label(list(episode.get("workloads", {}).values())),
        "evidence": {"first": finding.get("evidence", [first])[:1]},
        "worst": episode["widest"],
        "waited": dict.fromkeys(facts.get("workloads", [])),
    }


def _with_members(episode: Json, finding: Json, members: Json, phase: str, workload: str) -> Json:
    facts, is_open = finding.get("facts", {}), phase in ("open", "vacant")
    availability = [facts["impact"], facts["desired"], facts["available"], workload] if "impact" in facts else None
    return {
        "members": members,
        "started": episode["started"],
        "phase": phase,
        "ended": None if is_open else episode["updated"],
        "superseded_by": episode.get("superseded_by") if phase == "superseded" else None,
        "most_members": len(members),
        "unrelieved_wait": episode.get("longest_wait", 0.0) * (is_open and finding.get("severity", "info") != "info"),
        "availability": availability,
        "worst_availability": availability,
    }


def _refused_pods(group: Json, finding: Json, _state: Json) -> Json:
    workload, refused_at, cause = group["workload"], group.get("refused_at", {}), group["verdict"]["cause"]
    key = f"{workload['namespace'] or ''}/{workload['name'] or ''}"
    members = {
        pod: [since, refused_at.get(pod, since), pod not in refused_at]
        for pod, since in group.get("waiting", {}).items()
    }
    ending = "expired" if group.get("expired") else "recovered" if group.get("any_placed") else "deleted"
    is_vacant = group.get("untracked") or group.get("awaits_next_run")
    phase = "vacant" if is_vacant else _phase(group | {"resolution": ending})
    name = group["key"].rpartition("@")[0]
    return _with_members(group, finding, members, "open" if members else phase, key) | {
        "group": name if name.startswith(f"{key} {cause}") else f"{key} {cause}",
        "workloads": _by_label([workload]),
        "report": group["verdict"],
        "cause": cause,
        "verdict_time": None if group.get("second_hand") else group["verdict_time"],
        "count": group.get("pod_count", 0),
        "former_members": group.get("former", {}),
        "any_recovered": group.get("any_placed", False),
        "is_partial": group.get("overflowed", False),
        "vacancy": [workload, group["updated"]] if group.get("awaits_next_run") else None,
    }


def _blockage(episode: Json, finding: Json, state: Json) -> Json:
    key, report, workloads = episode["key"], episode["report"], list(episode.get("workloads", {}))
    members = {
        name: [each["since"], each["heard"], False, each.get("workload"), each.get("name"), each.get("object_seen")]
        for name, each in episode.get("members", {}).items()
    }
    only, group = workloads[0].partition(" ")[2] if len(workloads) == 1 else "", episode["group"]
    if report.get("cause") == "no_matching_pool" and only and not report.get("unmet"):
        group = f"no_matching_pool {report['autoscaler']} {only}"
    phase = "open" if members else _phase({"resolution": "deleted"} | episode)
    return _with_members(episode, finding, members, phase, only) | {
        "group": group,
        "cause": "",
        "urgency": "harmless" if report.get("obstacle") in _ORDINARY_QUEUEING else "fault",
        "any_recovered": episode.get("resolution") == "recovered",
        "was_retried": key in state.get("retried", ()),
        "nodes": state.get("nodes", {}).get(key, []),
        "successors": state.get("successors", {}).get(key, {}),
    }


def _stall(finding: Json) -> Json:
    known = {"cause": finding["cause"], "severity": finding["severity"], "evidence": {"first": finding["evidence"]}}
    return known | {"group": finding["scheduler"], "worst": finding["facts"]}


# For each detector: its name in version 1, the field that had its episodes, and what converts one of those.
_DETECTORS: dict[str, tuple[str, str, Callable[[Json, Json, Json], Json]]] = {
    "apiserver_unreachable": ("apiserver", "spells", _api_outage),
    "auth_failed": ("auth", "spells", _auth),
    "rbac_denied": ("rbac", "spells", _span),
    "api_missing": ("api_missing", "spells", _span),
    "missing_object": ("missing_object", "spells", _span),
    "scheduler_config.invalid": ("config", "loops", _span),
    "scheduler_config": ("config", "", _nothing),
    "scheduler_crash": ("crash", "loops", _span),
    "scheduler_crash.pods": ("crash", "pods", _failing_pod),
    "scheduler_cache": ("cache", "spells", _span),
    "leader_election": ("leader", "", _nothing),
    "scheduler_stalled": ("stalled", "", _nothing),
    "failed_scheduling": ("failed_scheduling", "groups", _refused_pods),
    "nodes_unavailable": ("nodes_unavailable", "episodes", _node_outage),
    "preemption": ("preemption", "episodes", _evictions),
    "scale_up_blocked": ("scale_up", "episodes", _blockage),
    "provisioning_failed": ("provisioning", "episodes", _blockage),
    "queue_blocked": ("queues", "episodes", _blockage),
    "pods_not_created": ("not_created", "episodes", _blockage),
    "node_rejected": ("rejections", "episodes", _blockage),
    "site_rule": ("log_rules", "spells", _span),
    "telemetry_gap": ("telemetry", "", _nothing),
}
# Only the ledger had the episodes of these kinds.
_WITHOUT_EPISODES: dict[str, Callable[[Json], Json]] = {
    "scheduler_config": _nothing,
    "leader_election": _nothing,
    "telemetry_gap": _nothing,
    "scheduler_stalled": _stall,
    "alert_overflow": lambda finding: {"worst": finding["facts"]},
}
