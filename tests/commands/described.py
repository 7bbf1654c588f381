"""Objects as kubectl describes them, with the fields that only a real kubelet fills."""

NOW = "Mon, 02 Mar 2026 12:00:00 +0000"
LONG_AGO = "Sun, 01 Feb 2026 08:00:00 +0000"


def events(*rows):
    head = "Events:\n  Type  Reason  Age  From  Message\n  ----  ------  ----  ----  -------\n"
    return head + "".join(f"  {row}\n" for row in rows) + "\n\n" if rows else "Events:  <none>\n\n\n"


def refusal(reasons, total=2, age="40s"):
    return f"Warning  FailedScheduling  {age}  default-scheduler  0/{total} nodes are available: {reasons}."


def placement(name, age="9m", node="n1"):
    return f"Normal  Scheduled  {age}  default-scheduler  Successfully assigned shop/{name} to {node}"


def node(
    name,
    *,
    taints="<none>",
    cordoned="false",
    ready="True  ",
    message="kubelet is posting ready status",
    pods=(),
    gpus=None,
):
    capacity, allocatable, used = (f"  nvidia.com/gpu:  {count}\n" for count in gpus) if gpus else ("", "", "")
    rows = "".join(f"  other  {pod}  {cpu} (50%)  0 (0%)  70Mi (1%)  170Mi (2%)  29d\n" for pod, cpu in pods)
    return f"""\
Name:               {name}
Roles:              <none>
Labels:             kubernetes.io/hostname={name}
                    kubernetes.io/os=linux
Annotations:        csi.volume.kubernetes.io/nodeid: {{"ebs.csi.aws.com":"i-0a1b"}}
CreationTimestamp:  {LONG_AGO}
Taints:             {taints}
Unschedulable:      {cordoned}
Lease:
  HolderIdentity:  {name}
  AcquireTime:     <unset>
  RenewTime:       {NOW}
Conditions:
  Type   Status  LastHeartbeatTime  LastTransitionTime  Reason  Message
  ----   ------  -----------------  ------------------  ------  -------
  Ready  {ready}  {NOW}  {LONG_AGO.replace("08:", "09:")}  Kubelet  {message}
Addresses:
  InternalIP:  10.0.0.7
Capacity:
  cpu:   4
{capacity}  pods:  110
Allocatable:
  cpu:     3920m
  memory:  15242072Ki
{allocatable}  pods:    110
System Info:
  Kubelet Version:  v1.33.4
Non-terminated Pods:  ({len(pods)} in total)
  Namespace  Name  CPU Requests  CPU Limits  Memory Requests  Memory Limits  Age
  ---------  ----  ------------  ----------  ---------------  -------------  ---
{rows}Allocated resources:
  (Total limits may be over 100 percent, i.e., overcommitted.)
  Resource  Requests  Limits
  --------  --------  ------
  cpu       2 (50%)   0 (0%)
{used.replace(":", "").replace(chr(10), "  0" + chr(10))}{events()}"""


def pod(name, *rows, on=None, requests="cpu:  1", selector="<none>", state="", claim=None, is_judged=True):
    volumes = (
        f"\n  data:\n    Type:       PersistentVolumeClaim (a reference)\n    ClaimName:  {claim}"
        if claim
        else "  <none>"
    )
    conditions = f"Conditions:\n  Type           Status\n  PodScheduled   {bool(on)} \n" * is_judged
    return f"""\
Name:             {name}
Namespace:        shop
Priority:         0
Node:             {f"{on}/10.0.0.7" if on else "<none>"}
Labels:           app=web
Annotations:      <none>
Status:           {"Running" if on else "Pending"}
Controlled By:    ReplicaSet/{name.rpartition("-")[0]}
Containers:
  main:
    Image:      registry.example/app:1
    Port:       <none>
    Host Port:  <none>
    Command:
      kubectl get pods
{state}    Requests:
      {requests}
    Environment:
      Node:  elsewhere
{conditions}Volumes:{volumes}
QoS Class:        Burstable
Node-Selectors:   {selector}
Tolerations:      node.kubernetes.io/not-ready:NoExecute op=Exists for 300s
                  node.kubernetes.io/unreachable:NoExecute op=Exists for 300s
{events(*rows)}"""


PANIC = """\
panic: runtime error: invalid memory address or nil pointer dereference

goroutine 1 [running]:
example.com/metrics/pkg/server.Run(0x0)
\t/src/pkg/server/server.go:81 +0x1d
main.main()
\t/src/cmd/main.go:38 +0x5a
"""
CRASHED = f"    Last State:  Terminated\n      Reason:    Error\n      Message:   oops\n{PANIC}\n      Exit Code:  2\n"
