{{- $labels := merge (include "schedwatch.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "schedwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "schedwatch.selector" . | nindent 6 }}
  endpoints:
    - port: http
      # The label `namespace` is that of the pods that wait, and not schedwatch's own.
      honorLabels: true
      # The rules and the dashboard know a component as the job schedwatch-COMPONENT.
      relabelings:
        - sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: schedwatch-$1
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "schedwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  groups:
    {{- range (.Files.Get "files/rules.yaml" | fromYaml).groups }}
    {{- if has .name (list "schedwatch" (printf "schedwatch-%s" $.Values.shape)) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- range $name, $own := ternary dict .Values.monitoring.objectives (eq .Values.shape "agent") }}
    {{- with mergeOverwrite (deepCopy $.Values.monitoring.objectives.default) $own }}
    {{- if dig "enabled" true $own }}
    {{- /* The file is valid as it is, for those who do not use the chart. */}}
    {{- $rules := $.Files.Get "files/objective.yaml" }}
    {{- $rules = $rules | replace "300" (toString (int .seconds)) | replace "1 - 99 /" (printf "1 - %v /" .percent) }}
    {{- $rules = $rules | replace ">= 5" (printf ">= %d" (int .leastLatePods)) | replace "warning" .severity }}
    {{- $rules = regexReplaceAll "(, |\\.)team\\b" $rules (printf "${1}%s" .teamLabel) }}
    {{- $rules = regexReplaceAll "(objective(-|: |=\"))default" $rules (printf "${1}%s" $name) }}
    {{- $rules = $rules | replace "\"placeholder\"" (join "|" .ignoredCauses | quote) | replace "\".+\"" (quote .clusters) }}
    {{- ($rules | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schedwatch.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  schedwatch.json: {{ .Files.Get "files/dashboard.json" | toJson }}
  {{- if ne .Values.shape "agent" }}
  schedwatch-waits.json: {{ .Files.Get "files/waits-dashboard.json" | toJson }}
  {{- end }}
{{- end }}
