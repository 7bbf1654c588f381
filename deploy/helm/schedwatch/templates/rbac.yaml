{{- define "schedwatch.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" (include "schedwatch.globalName" .root) "labels" (include "schedwatch.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "schedwatch.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{- if ne .Values.shape "hub" }}
{{- range $suffix := ternary (list "" "-node-logs") (list "") (and (eq .Values.shape "agent") .Values.nodeLogs.enabled) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "schedwatch.name" $ }}{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "schedwatch.labels" $ | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- include "schedwatch.grant" (dict "root" . "rules" (include "schedwatch.clusterRules" . | fromYamlArray)) }}
{{- $logs := dict "apiGroups" (list "") "resources" (list "pods/log") "verbs" (list "get") }}
{{- $rules := dict }}
{{- range .Values.rbac.logNamespaces }}{{ $_ := set $rules . (list $logs) }}{{ end }}
{{- if .Values.rbac.openshift }}
{{- $configMap := dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "get") }}
{{- $_ := set $rules "openshift-kube-scheduler" (list $logs (merge (dict "resourceNames" (list "config")) $configMap)) }}
{{- with .Values.rbac.openshiftPolicy }}
{{- $_ := set $rules "openshift-config" (list (merge (dict "resourceNames" (list .)) $configMap)) }}
{{- end }}
{{- end }}
{{- range $namespace, $own := $rules }}
{{- include "schedwatch.grant" (dict "root" $ "namespace" $namespace "rules" $own) }}
{{- end }}
{{- end }}
{{- end }}
