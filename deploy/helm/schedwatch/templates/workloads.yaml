apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schedwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "schedwatch.labels" . | nindent 4 }}
data:
  settings.yaml: |
    {{- include "schedwatch.settings" . | nindent 4 }}
{{- range $name, $component := include "schedwatch.components" . | fromYaml }}
{{- $own := get $.Values $component.values }}
{{- if ($own.storage).claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "schedwatch.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "schedwatch.labels" $ | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $own.storage.size }}}
{{- end }}
---
apiVersion: apps/v1
kind: {{ if $component.onEachNode }}DaemonSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ include "schedwatch.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "schedwatch.labels" $ | nindent 4 }}
spec:
  {{- if hasKey $own "replicas" }}
  replicas: {{ $own.replicas }}
  {{- else if not $component.onEachNode }}
  replicas: 1
  {{- end }}
  {{- if ($own.storage).claim }}
  # The old pod must let go of the volume first.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "schedwatch.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    {{- include "schedwatch.pod" (dict "root" $ "name" $name "component" $component) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "schedwatch.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "schedwatch.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  {{- if not $component.hasPage }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "schedwatch.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
