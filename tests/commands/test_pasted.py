"""What people paste from kubectl and into bug reports. The inputs are written for these tests."""

import json
import re

import pytest

from tests.commands.running import RECORDED, run
from tests.simulation import lines
from tests.simulation.cluster import START

SHORT = "0/5 nodes are available: 2 Insufficient memory, 3 node(s) had untolerated taint {gpu: true}."
POD = "web-7d9c8b6f54-x2x4q"
DESCRIBED = f"""\
Name:             {POD}
Namespace:        shop
Priority:         0
Node:             <none>
Labels:           app=web
Status:           Pending
Controlled By:    ReplicaSet/web-7d9c8b6f54
Conditions:
  Type           Status
  PodScheduled   False
Node-Selectors:   <none>
Events:
  Type     Reason            Age                 From               Message
  ----     ------            ----                ----               -------
  Warning  FailedScheduling  41s (x9 over 12m)   default-scheduler  {SHORT}
"""
NAMED = {
    "describe": DESCRIBED,
    "describe on one line": " ".join(DESCRIBED.split()),
    "describe, wrapped": DESCRIBED.replace("3 node(s) had", "3\nnode(s) had"),
    "get events": "NAMESPACE  LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\n"
    f"shop  2m41s  Warning  FailedScheduling  pod/{POD}  {SHORT}\n",
    "get events, no header": f"shop  2m41s  Warning  FailedScheduling  pod/{POD}  {SHORT}\n",
    "get events -o wide": f"shop  2m  Warning  FailedScheduling  pod/{POD}   default-scheduler  {SHORT}  9m  4  "
    f"{POD}.17a2b3c4d5e6f708\n",
    "get events, 1.10": f"shop  1m  9m  31  {POD}.17a2b3c4d5e6f708  Pod  Warning  FailedScheduling  "
    f"default-scheduler  {SHORT}",
    "kubectl events": f"shop  3m (x4 over 9m)  Warning  FailedScheduling  Pod/{POD}  {SHORT}\n",
    "Markdown table": f"| shop | 2m | Warning | FailedScheduling | pod/{POD} | {SHORT} |\n",
}
UNNAMED = {
    "the message alone": SHORT,
    "in a sentence": f'My pod is stuck, it says "{SHORT}" What does that mean?',
    "the events of a description": DESCRIBED[DESCRIBED.index("Events:") :],
    "describe, 1.6": f"  9m\t\t41s\t\t31\tdefault-scheduler\t\t\tWarning\t\tFailedScheduling\t{SHORT}\n",
}


@pytest.mark.parametrize("form", NAMED | UNNAMED)
def test_every_layout_of_an_event_gives_the_same_verdict(paste, form):
    found = paste((NAMED | UNNAMED)[form]).only()
    assert (found["cause"], found["state"], found["severity"]) == ("insufficient_resources", "firing", "warning")
    assert found["facts"]["reasons"] == {"insufficient_resources": 2, "taint": 3}
    assert found["started_at"] is None
    assert (found["subject"]["namespace"], found["subject"]["name"]) == (
        ("shop", "web") if form in NAMED else (None, None)
    )


@pytest.mark.parametrize(
    "failures",
    [
        "fit failure on node (a): Insufficient cpu\nfit failure on node (b): Insufficient cpu",
        "fit failure summary on nodes : Insufficient cpu (2)",
    ],
)
def test_the_oldest_schedulers_give_their_reasons_on_further_lines(paste, failures):
    row = "2m  9s  11  {default-scheduler }  Warning  FailedScheduling  pod (web-0) failed to fit in any node"
    assert paste(f"{row}\n{failures}\nWhy?\n").only()["facts"]["resources"] == {"cpu": 2}


def test_an_autoscalers_refusal_alone_shows_a_stuck_pod_but_names_no_cause(paste):
    row = "shop  2m  Normal  NotTriggerScaleUp  pod/web-7d9c8b6f54-b2b2b  pod didn't trigger scale-up: 1 in backoff\n"
    alone = paste(row).only()
    assert (alone["cause"], alone["facts"]["autoscaler"]["acting"]) == ("other", False)
    assert paste(NAMED["get events"] + row).only()["cause"] == "insufficient_resources"


def test_a_pod_that_was_deleted_as_it_was_bound_is_no_failure(paste):
    message = (
        "Binding rejected: Operation cannot be fulfilled: pod web-0 is being deleted, cannot be assigned to a host"
    )
    assert paste(f"  Warning  FailedScheduling  3s  default-scheduler  {message}").diagnoses == []


def test_rows_out_of_order_are_read_by_their_ages(paste):
    table = (
        f"10s  Normal   Scheduled         pod/{POD}  Successfully assigned shop/{POD} to worker-1\n"
        f"25s  Warning  FailedScheduling  pod/{POD}  {SHORT}\n"
    )
    for text in (table, "".join(reversed(table.splitlines(keepends=True)))):
        found = paste(text).only()
        assert (found["state"], found["peak_severity"]) == ("resolved", "info")


def test_a_row_that_is_cut_off_is_marked_partial(paste):
    found = paste(NAMED["get events, no header"].partition("had unt")[0]).only()
    assert (found["facts"]["reasons"], found["facts"]["partial"]) == ({"insufficient_resources": 2}, True)


def test_a_message_that_is_quoted_again_is_not_another_pod(paste):
    assert paste(f"I get `{SHORT}`\n\n```\n{DESCRIBED}```\n").only()["facts"]["pod_count"] == 1


def log(*entries, step=1.0):
    return "".join(lines.klog(START + index * step, entry, "E") for index, entry in enumerate(entries))


RACE = [lines.denied(resource) for resource in ("pods", "nodes", "services", "statefulsets")]


@pytest.mark.parametrize("lost", [r"^.", r"^\S+ ", r"^\S+ \S+ +", r"^\S+ \S+ +\d+ "])
def test_a_race_is_known_with_the_start_of_its_headers_lost(paste, lost):
    found = paste(re.sub(lost, "", log(*RACE, lines.SEEKING, lines.ACQUIRED, step=0.1), flags=re.M)).only()
    assert (found["cause"], found["state"], found["peak_severity"]) == ("startup_race", "resolved", "info")
    assert "Nothing needs doing" in found["fixes"][0]["summary"]


ACCOUNT = "system:serviceaccount:kube-system:gpu-scheduler"
ROLE = """\
$ kubectl describe clusterrole gpu-scheduler
Name:         gpu-scheduler
Labels:       <none>
PolicyRule:
  Resources                Non-Resource URLs  Resource Names  Verbs
  ---------                -----------------  --------------  -----
  csinodes.storage.k8s.io  []                 []              [get list watch]
"""


def test_a_role_that_grants_the_denied_right_is_evidence(paste):
    once = log(lines.denied("csinodes", ACCOUNT))
    assert paste(once).only()["cause"] == "missing_permission"
    assert paste(once + ROLE).only()["cause"] == "undetermined"
    lasting = paste(log(*[lines.denied("csinodes", ACCOUNT)] * 3, step=20) + ROLE).only()
    assert lasting["subject"] == {"kind": "ServiceAccount", "namespace": "kube-system", "name": "gpu-scheduler"}
    assert "binding is missing" in lasting["fixes"][0]["summary"]


DENIAL = f'csinodes.storage.k8s.io is forbidden: User "{ACCOUNT}" cannot list resource "csinodes"'
DENIAL += ' in API group "storage.k8s.io"'


@pytest.mark.parametrize(
    "text", [DENIAL, DENIAL.partition(" in API")[0], DENIAL.replace(": ", ":\n").replace(" in ", "\nin ")]
)
def test_a_denial_that_is_quoted_cut_short_or_broken_names_the_same_right(paste, text):
    (denied,) = paste(f"It logs this:\n\n{text}\n").only()["facts"]["denied"]
    assert (denied["verb"], denied["group"], denied["resource"]) == ("list", "storage.k8s.io", "csinodes")


def test_other_components_troubles_are_not_the_schedulers(paste):
    foreign_lock = lines.LOCK_ERROR.replace("kube-scheduler", "kube-controller-manager")
    kubelets = lines.denied("nodes", "system:node:worker-1")
    assert paste(log(lines.ACQUIRED, *[foreign_lock] * 9, step=5)).diagnoses == []
    assert paste(log(lines.ACQUIRED, *[kubelets] * 9, step=5)).diagnoses == []
    operators = paste(log(*[lines.denied("secrets", "system:serviceaccount:certs:issuer")] * 9, step=5)).only()
    assert "schedule" not in operators["summary"]


def test_an_old_scheduler_says_when_its_race_is_over(paste):
    found = paste(log(*RACE, "controller_utils.go:1034] Caches are synced for scheduler controller")).only()
    assert (found["cause"], found["state"], found["confidence"]) == ("startup_race", "resolved", "confirmed")


@pytest.mark.parametrize(
    "prefix", ["2026-03-02T08:00:00Z [Warning] ", "INFO: event for web-0: {default-scheduler } X: "]
)
def test_another_programs_log_of_a_pods_events(paste, prefix):
    assert paste(prefix + SHORT).only()["state"] == "firing"
    assert paste(f"{prefix}{SHORT}\n{prefix}Successfully assigned shop/web-0 to a\n").only()["state"] == "resolved"


def test_a_deschedulers_missing_permission_is_only_a_warning(paste):
    denial = lines.denied("nodes", "system:serviceaccount:kube-system:descheduler")
    found = paste(log(*[denial] * 3, step=20)).only()
    assert (found["cause"], found["severity"], found["scheduler"]) == ("missing_permission", "warning", "descheduler")


def refusal(error):
    return f'schedule_one.go:1] "Error scheduling pod; retrying" err={json.dumps(error)} pod="shop/{POD}"'


def informer(error):
    return f'reflector.go:205] "Failed to watch" err={json.dumps(f"failed to list *v1beta1.CSINode: {error}")}'


GET = f'Get "https://{lines.SERVER}/api/v1/pods": '
VOCABULARY = {
    "auth_failed/unauthorized": informer("Unauthorized"),
    "auth_failed/certificate": informer(GET + "x509: certificate has expired or is not yet valid"),
    "apiserver_unreachable/refused": lines.WATCH_REFUSED,
    "apiserver_unreachable/timeout": informer(GET + "net/http: TLS handshake timeout"),
    "apiserver_unreachable/dns": informer(GET + "dial tcp: lookup api.internal on 10.0.0.2:53: no such host"),
    "apiserver_unreachable/server_error": informer("etcdserver: request timed out"),
    "api_missing/version_skew": informer("the server could not find the requested resource"),
    "rbac_denied/wrong_identity": lines.denied("pods", "system:anonymous"),
    "failed_scheduling/extender": refusal(
        'Post "http://127.0.0.1:8888/filter": dial tcp 127.0.0.1:8888: connect: connection refused'
    ),
    "failed_scheduling/bind_failed": refusal(
        'running Bind plugin "DefaultBinder": admission webhook "x.example" denied the request'
    ),
    "failed_scheduling/volume_unbound": refusal(
        'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
    ),
    "scheduler_cache/inconsistent": 'eventhandlers.go:9] "Scheduler cache RemovePod failed" err="pod is not found"',
    "scheduler_config/invalid": 'run.go:72] "command failed" err="strict decoding error: unknown field \\"profile\\""',
    "scheduler_crash/panic": "runtime.go:79] Observed a panic: runtime error: invalid memory address",
    "scheduler_crash/port_in_use": 'run.go:72] "command failed" err="listen tcp :10259: bind: address already in use"',
    "scheduler_crash/fatal": 'run.go:72] "command failed" err="unable to load client CA provider"',
    "missing_object/not_found": 'descheduler.go:9] "Failed" err="priorityclasses \\"low\\" not found"',
}


@pytest.mark.parametrize("name", VOCABULARY)
def test_each_lasting_error_is_its_own_diagnosis_and_no_other(paste, name):
    outcome = paste(log(*[VOCABULARY[name]] * 4, step=15))
    assert outcome.names == [name]
    assert outcome.only()["alerting"]


@pytest.mark.parametrize(
    ("last_words", "root"),
    [
        ("missing policy config file /etc/policy.json", "scheduler_config"),
        ("failed to get delegated authentication kubeconfig: stat /k: no such file or directory", "scheduler_config"),
        (
            f"unable to load configmap based request-header-client-ca-file: {GET}{lines.REFUSED}",
            "apiserver_unreachable",
        ),
        (
            f'couldn\'t get policy config map kube-system/p: configmaps "p" is forbidden: User "{ACCOUNT}" cannot get '
            'resource "configmaps" in API group "" in the namespace "kube-system"',
            "rbac_denied",
        ),
    ],
)
def test_an_older_scheduler_says_why_it_exits_with_no_header(paste, last_words, root):
    diagnoses = paste(log(lines.starting("v1.19.4")) + last_words).diagnoses
    assert [(found["kind"], found["severity"]) for found in diagnoses if found["alerting"]] == [(root, "critical")]


def test_the_structured_leader_election_lines_of_1_35(paste):
    lock = 'lock="kube-system/gpu-scheduler"'
    text = log(
        f'leaderelection.go:258] "Attempting to acquire leader lease..." {lock}',
        f'leaderelection.go:272] "Successfully acquired lease" {lock}',
        f'leaderelection.go:299] "Failed to renew lease" {lock} err="context deadline exceeded"',
        lines.LOST,
    )
    found = paste(text).only()
    assert (found["cause"], found["scheduler"], found["state"]) == ("lease_lost", "gpu-scheduler", "firing")


def test_a_failed_renewal_proves_a_leader_where_an_excerpt_skips_its_election(paste):
    assert paste(log(lines.SEEKING, lines.NOT_RENEWED, step=600)).names == ["leader_election/lease_lost"]
    assert paste(log(lines.SEEKING, lines.LOST, step=600)).names == []


def test_a_wait_for_the_lease_is_slow_only_with_errors_inside_it(paste):
    assert paste(log(lines.SEEKING, lines.ACQUIRED, step=3600)).diagnoses == []
    found = paste(log(lines.SEEKING, *[lines.LOCK_ERROR] * 5, lines.ACQUIRED, step=10)).only("leader_election")
    assert (found["cause"], found["facts"]["wait_seconds"], found["confidence"]) == ("slow_acquire", 60, "likely")


def test_a_policy_beside_a_log_of_the_default_provider_was_not_applied(paste):
    policy = {"kind": "Policy", "apiVersion": "v1", "priorities": [{"name": "MostRequestedPriority", "weight": 1}]}
    started = log("factory.go:294] Creating scheduler from algorithm provider 'DefaultProvider'")
    found = paste(f"{json.dumps(policy, indent=2)}\n\n{started}").only()
    assert (found["cause"], found["facts"]["effective"]) == ("not_applied", "DefaultProvider")
    assert "MostRequestedPriority" in found["facts"]["intended"]


@pytest.mark.parametrize(
    ("metadata", "subject"),
    [
        (
            {
                "labels": {"jobset.sigs.k8s.io/jobset-name": "llm"},
                "ownerReferences": [{"kind": "Job", "name": "llm-w-0"}],
            },
            ("JobSet", "llm"),
        ),
        ({"ownerReferences": [{"kind": "Job", "name": "report-29540160"}]}, ("CronJob", "report")),
        ({"ownerReferences": [{"kind": "Workflow", "name": "etl"}]}, ("Workflow", "etl")),
        ({"generateName": "runner-"}, ("Pod", "runner")),
    ],
)
def test_pods_are_grouped_by_their_top_owner_and_keep_the_chosen_labels(paste, monkeypatch, metadata, subject):
    monkeypatch.setenv("SCHEDWATCH_PASS_LABELS", "team")
    status = {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "message": lines.NO_MATCH}],
    }
    pods = [
        {"kind": "Pod", "metadata": {"namespace": "ml", "name": name, **metadata}, "status": status} for name in "ab"
    ]
    namespace = {"kind": "Namespace", "metadata": {"name": "ml", "labels": {"team": "research", "other": "x"}}}
    found = paste(json.dumps([namespace, *pods])).only()
    assert (found["subject"]["kind"], found["subject"]["name"], found["facts"]["pod_count"]) == (*subject, 2)
    assert found["labels"] == {"team": "research"}


def test_saved_nodes_and_pods_give_the_exact_fix():
    found = run("diagnose", RECORDED / "missing-label-1.34", "--format=json").only()
    assert found["facts"]["explanation"]["fit"] == "never"
    assert found["fixes"][0]["command"] == "kubectl label nodes devops-control-plane ingress-ready=true"
