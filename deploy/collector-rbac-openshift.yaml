# On OpenShift, in addition to collector-rbac.yaml: the scheduler's log, its operator and its intended configuration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedwatch-openshift
rules:
  # Written by `python -m tests.system.deploy.roles` from connectors/sources/kubernetes/resources.
  # Optional, for the scheduler's operator.
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    resourceNames: [kube-scheduler]
    verbs: [list, watch]
  # Optional, for the intended configuration.
  - apiGroups: [config.openshift.io]
    resources: [schedulers]
    resourceNames: [cluster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedwatch-openshift
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedwatch-openshift}
subjects:
  - {kind: ServiceAccount, name: schedwatch, namespace: schedwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedwatch-openshift
  namespace: openshift-kube-scheduler
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedwatch-openshift
  namespace: openshift-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedwatch-openshift}
subjects:
  - {kind: ServiceAccount, name: schedwatch, namespace: schedwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedwatch-openshift
  namespace: openshift-config
rules:
  - apiGroups: [""]
    resources: [configmaps]
    # The name in spec.policy.name of the Scheduler object, if it has one.
    resourceNames: [scheduler-policy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedwatch-openshift
  namespace: openshift-config
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedwatch-openshift}
subjects:
  - {kind: ServiceAccount, name: schedwatch, namespace: schedwatch}
