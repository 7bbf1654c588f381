"""A wording is one entry: no first look and no second table can keep it from working."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.model.records import Event
from pipeline.model.workloads import PodRef
from pipeline.parse.events import RELEVANT_REASONS, observe_object
from pipeline.parse.objects import read_object
from pipeline.parse.reporters import autoscalers, controllers, kubelet, provisioners, queues, scheduler_pods
from pipeline.parse.reporters.dispatch import READERS
from pipeline.parse.saved.bare_messages import BARE_MESSAGE
from pipeline.parse.saved.described import read_sections, records_in
from pipeline.parse.saved.reading import Prose
from pipeline.parse.wordings import Wordings

ATOMS = st.sampled_from(["a", "b", "ab", "ba", " ", ".", "[ab]", r"\.", r"\x61", r"\b", "^", "$"])
GROUPS = st.sampled_from(["({})", "(?:{})", "(?:{})?", "(?:{})*", "(?:{}){{2}}", "(?={})", "(?!{})", "(?i:{})"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=4).map("".join)
        | st.lists(inner, min_size=2, max_size=3).map("|".join)
        | st.builds(str.format, GROUPS, inner)
    ),
    max_leaves=8,
)
TEXTS = ["", *(a + b + c for a in "abAB ." for b in ("", *"abB .") for c in ("", "a", "b", "ab"))]


@settings(max_examples=300)
@given(st.sampled_from(["", "(?i)"]), PATTERNS)
def test_the_first_look_never_hides_a_match(flags, pattern):
    table, compiled = Wordings((flags + pattern, None)), re.compile(flags + pattern)
    assert [text for text in TEXTS if any(table.matches(text))] == list(filter(compiled.search, TEXTS))


def test_the_first_look_rules_out_text_that_lacks_the_longest_plain_words():
    table = Wordings((r"[qQ]ueue (\w+) is (?:closed|stopped) by an operator", 1), (r"(?:launched|registered) \w+", 2))
    assert not table.may_match("queue a is closed")
    assert [value for value, _ in table.matches("registered x; Queue a is closed by an operator")] == [1, 2]


def test_a_queue_wording_with_new_words_and_a_new_reason_needs_only_its_entry():
    entry = '_WORDINGS = [_Wording("Kueue", "Frozen", "queue_inactive", r"lane (\\w+) froze"),'
    module = {"__name__": "queues_with_one_more_entry"}
    exec(Path(queues.__file__).read_text().replace("_WORDINGS = [", entry), module)
    assert module["read_queue_message"]("Pod", PodRef("shop", "web"), "lane\n gpu froze").queue == "gpu"
    [event] = as_object("Workload", "Pending", "LocalQueue gpu is inactive")
    event.reason, event.message = "Frozen", "lane gpu froze"
    assert [each.obstacle for each in module["EVENTS"]["Frozen"](event)] == ["queue_inactive"]


SCHEDULER, CLAIM = "kube-scheduler-a", "PersistentVolumeClaim"
# For each reason, the kind of object that its event is about, and a message.
EXAMPLES = {
    "TriggeredScaleUp": ("Pod", "pod triggered scale-up: [{pool-a 1->2 (max: 5)}]"),
    "NotTriggerScaleUp": ("Pod", "pod didn't trigger scale-up: 1 max node group size reached"),
    "FailedScaleUp": ("Pod", "Node scale up in zones a associated with this pod failed: GCE out of resources."),
    "Nominated": ("Pod", "Pod should schedule on: nodeclaim/general-abcde"),
    "InsufficientCapacityError": ("NodeClaim", "creating instance, insufficient capacity"),
    "NodeClassNotReady": ("NodeClaim", "creating instance, the node class is not ready"),
    "FailedToScaleUpGroup": ("ConfigMap", "Scale-up failed for group pool-a: out of resources"),
    "ScaleUpTimedOut": ("ConfigMap", "Nodes added to group pool-a failed to register within 15m"),
    "ScaleUpFailed": ("ConfigMap", "Failed adding 1 nodes to group pool-a due to OutOfResource"),
    "MaxNodesTotalReached": ("ConfigMap", "Max total nodes in cluster reached: 10"),
    "ScaledUpGroup": ("ConfigMap", "Scale-up: group pool-a size set to 4 instead of 3 (max: 9)"),
    **dict.fromkeys(queues.KUEUE_REASONS, ("Workload", "the words of a later release")),
    "FailedCreate": ("Job", 'Error creating: pods "a-b" is forbidden: no PriorityClass with name x was found'),
    "ExternalProvisioning": (CLAIM, "Waiting for a volume to be created by the external provisioner 'disks'"),
    "Provisioning": (CLAIM, 'External provisioner is provisioning volume for claim "shop/data"'),
    "ProvisioningFailed": (CLAIM, 'failed to provision volume with StorageClass "fast": no room'),
    "ProvisioningSucceeded": (CLAIM, "Successfully provisioned volume pvc-1"),
    "VolumeMismatch": (CLAIM, 'Cannot bind to requested volume "pv-1": requested PV is too small'),
    "FailedBinding": (CLAIM, "no persistent volumes available for this claim and no storage class is set"),
    "FailedResourceClaimCreation": ("Pod", 'PodResourceClaim gpu: resource claim template "a": x "a" not found'),
    "Inadmissible": ("Workload", "LocalQueue gpu doesn't exist"),
    "Pending": ("Workload", "couldn't assign flavors to pod set main: insufficient unused quota for cpu"),
    "QuotaReserved": ("Workload", "Quota reserved in ClusterQueue gpu"),
    "Admitted": ("Workload", "Admitted by ClusterQueue gpu"),
    "FinishedWorkload": ("Job", "Workload 'shop/job-train-12345' is declared finished"),
    "DeletedWorkload": ("Job", "Deleted not matching Workload: shop/job-train-12345"),
    "Unschedulable": ("Pod", "queue resource quota insufficient"),
    "ApplicationFailed": ("Pod", "Application a scheduling failed, reason: no placement rule matched"),
    "Informational": ("Pod", "Request 'a' does not fit in queue 'root.gpu'"),
    "PodUnschedulable": ("Pod", "Task a is skipped from scheduling because the queue quota has been exceed"),
    "Scheduling": ("Pod", "shop/a is queued and waiting for allocation"),
    "QueueDoesNotExist": ("Pod", "Queue 'gpu' does not exist"),
    "OverLimit": ("Pod", "gpu quota has reached the allowable limit of GPUs"),
    "NonPreemptibleOverQuota": ("Pod", "Non-preemptible workload is over quota"),
    "FailedScheduling": ("Pod", "Pod shop/a is rejected in PreFilter because ElasticQuota shop is more than Max"),
    "BackOff": ("Pod", "Back-off restarting failed container"),
    "Unhealthy": ("Pod", "Liveness probe failed: connection refused"),
    "Killing": ("Pod", "Container kube-scheduler failed liveness probe, will be restarted"),
    "Failed": ("Pod", "Error: ImagePullBackOff"),
    "OOMKilled": ("Pod", "The container ran out of memory"),
}


def as_object(kind, reason, message):
    about = {"kind": kind, "namespace": "kube-system", "name": SCHEDULER}
    return list(read_object({"type": "Normal", "involvedObject": about, "reason": reason, "message": message}, ""))


def as_description(kind, reason, message):
    heading = f"Name: {SCHEDULER}\nNamespace: kube-system\n" + "Node-Selectors: <none>\n" * (kind == "Pod")
    text = f"{heading}Events:\n  Normal  {reason}  5s  some-controller  {message}\n"
    prose = Prose(text, "", lambda _: 1)
    return [each for section in read_sections(prose) for each in records_in(section, prose) if isinstance(each, Event)]


def test_each_reason_has_one_reader_and_an_example():
    modules = (autoscalers, controllers, provisioners, queues, scheduler_pods)
    assert sorted(reason for module in modules for reason in module.EVENTS) == sorted(READERS) == sorted(EXAMPLES)


@pytest.mark.parametrize("read", [as_object, as_description])
@pytest.mark.parametrize("reason", EXAMPLES)
def test_each_reason_is_read_and_is_about_its_object(reason, read):
    kind, message = EXAMPLES[reason]
    [event] = read(kind, reason, message)
    assert (event.name, bool(list(observe_object(event)))) == (SCHEDULER, True)


def test_a_message_that_is_pasted_alone_is_given_a_reason_that_is_read():
    reasons = BARE_MESSAGE.groupindex.keys() - {"rejection"}
    assert reasons <= READERS.keys() | RELEVANT_REASONS
    assert kubelet.is_rejection(kubelet.reason_for("Pod was rejected: for a new reason"), "")
