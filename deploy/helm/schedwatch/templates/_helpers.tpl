{{- define "schedwatch.name" -}}
{{- ternary .Release.Name (printf "%s-schedwatch" .Release.Name) (contains "schedwatch" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, which two releases of one name must not share. */}}
{{- define "schedwatch.globalName" -}}
{{- printf "%s.%s" (include "schedwatch.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "schedwatch.selector" -}}
app.kubernetes.io/name: schedwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "schedwatch.labels" -}}
{{ include "schedwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The components of this shape: for each, its command and its section of the values. */}}
{{- define "schedwatch.components" -}}
{{- if eq .Values.shape "standalone" }}
watch: {args: [watch, --state-dir, /state], values: watch, readsCluster: true, hasPage: true}
{{- else if eq .Values.shape "agent" }}
collector: {args: [collect, --state-dir, /state], values: collector, readsCluster: true}
{{- if .Values.nodeLogs.enabled }}
node-logs:
  args: [collect, --state-dir, /state, --no-api {{- range .Values.nodeLogs.files }}, --log-file, {{ quote . }}{{ end }}]
  values: nodeLogs
  onEachNode: true
{{- end }}
{{- else }}
process: {args: [process], values: process}
{{- if .Values.notify.enabled }}
notify: {args: [notify], values: notify}
{{- end }}
serve: {args: [serve], values: serve, hasPage: true}
{{- with .Values.relay.topics }}
relay: {args: [collect {{- range . }}, --from-topic, {{ quote . }}{{ end }}], values: relay}
{{- end }}
{{- end }}
{{- end -}}

{{- define "schedwatch.settings" -}}
{{- $settings := dict -}}
{{- range $key, $value := dict "cluster" .Values.cluster "alertmanager" .Values.alertmanager "otlp" .Values.otlp "kafka" .Values.kafka.brokers -}}
{{- if $value }}{{ $_ := set $settings $key $value }}{{ end -}}
{{- end -}}
{{- if and (ne .Values.shape "agent") .Values.page.url (or .Values.page.tokenSecret .Values.page.behindProxy) -}}
{{- $_ := set $settings "sinks" (dict "page_url" .Values.page.url) -}}
{{- end -}}
{{- $settings = mergeOverwrite $settings (deepCopy .Values.settings) -}}
{{- if and (eq .Values.shape "agent") .Values.nodeLogs.enabled -}}
{{- $live := get $settings "live" | default dict -}}
{{- if not (hasKey $live "scheduler_pods") }}{{ $_ := set $live "scheduler_pods" list }}{{ end -}}
{{- $_ := set $settings "live" $live -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}
