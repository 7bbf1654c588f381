{{- /* Written by `python -m tests.system.deploy.roles` from connectors/sources/kubernetes/resources. */}}
{{- define "schedwatch.clusterRules" }}
{{- $live := .Values.settings.live | default dict }}
# Required, for refusals and placements.
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
# Required, for pending pods and the scheduler's own.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
# Required, for leader election.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
# Optional, for the names of full node groups, and machines that do not join.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
# Optional, for the maintenance marker and the cluster's identity.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Optional, for lost nodes and the names of taints.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
# Optional, for knowing when a claim is bound or deleted.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, watch]
# Optional, for quotas in `whatif` and in the margin.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list]
# Optional, for the impact on a workload, and whether a CronJob is suspended.
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list, watch]
# Optional, for knowing that a refused workload was deleted, or that a ResourceClaim is missing.
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [list]
# Optional, for Karpenter's launch errors.
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [list, watch]
# Optional, for Kueue's missing queues, and the end of a wait.
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [list, watch]
{{- if dig "access_reviews" true $live }}
# Optional, for confirming a scheduler's denials.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- if dig "explain" true $live }}
# Optional, for the room that an autoscaler can still add.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
# Optional, for explanations of admission and preemption.
- apiGroups: [""]
  resources: [limitranges]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
# Optional, for explanations of affinity across namespaces.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
# Optional, for explanations.
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list, watch]
# Optional, for explanations of volumes.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
# Optional, for explanations of rollouts.
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list, watch]
# Optional, for explanations of devices.
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
{{- end }}
{{- if .Values.rbac.openshift }}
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
{{- end }}
{{- end }}
