{{/* The pod of one component. It takes root, name and component. */}}
{{- define "schedwatch.pod" -}}
{{- $root := .root -}}
{{- $own := get $root.Values .component.values -}}
{{- $kafka := $root.Values.kafka -}}
{{- $secret := $own.secret | default $kafka.secret -}}
{{- $usesKafka := ne $root.Values.shape "standalone" -}}
{{- $signing := and $usesKafka $root.Values.signing.secret -}}
metadata:
  labels:
    {{- include "schedwatch.labels" $root | nindent 4 }}
    app.kubernetes.io/component: {{ .name }}
  annotations:
    checksum/settings: {{ include "schedwatch.settings" $root | sha256sum | quote }}
    {{- with $own.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- if .component.readsCluster }}
  serviceAccountName: {{ include "schedwatch.name" $root }}
  {{- else if .component.onEachNode }}
  serviceAccountName: {{ include "schedwatch.name" $root }}-node-logs
  {{- end }}
  automountServiceAccountToken: {{ .component.readsCluster | default false }}
  # A Service named schedwatch would otherwise add variables that look like settings.
  enableServiceLinks: false
  {{- with $root.Values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- if gt (int $own.replicas) 1 }}
  # The spread is a preference, so that a cluster with one node still runs every replica.
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      {{- if semverCompare ">=1.27.0-0" $root.Capabilities.KubeVersion.Version }}
      matchLabelKeys: [pod-template-hash]
      {{- end }}
      labelSelector:
        matchLabels:
          {{- include "schedwatch.selector" $root | nindent 10 }}
          app.kubernetes.io/component: {{ .name }}
  {{- end }}
  securityContext:
    seccompProfile: {type: RuntimeDefault}
    {{- if .component.onEachNode }}
    # Container runtimes write logs that only root can read.
    runAsUser: 0
    {{- if $root.Values.rbac.openshift }}
    seLinuxOptions: {type: spc_t}
    {{- end }}
    {{- else }}
    runAsNonRoot: true
    {{- if and ($own.storage).claim (not $root.Values.rbac.openshift) }}
    fsGroup: 65532
    {{- end }}
    {{- end }}
  containers:
    - name: {{ .name }}
      image: "{{ $root.Values.image.repository }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}"
      imagePullPolicy: {{ $root.Values.image.pullPolicy }}
      args: {{ concat .component.args (list "--config" "/etc/schedwatch/settings/settings.yaml" "--listen" "*:8080") | toJson }}
      env:
        {{- if .component.onEachNode }}
        - name: SCHEDWATCH_LIVE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        {{- end }}
        {{- if .component.hasPage }}
        {{- if $root.Values.page.tokenSecret }}
        - name: SCHEDWATCH_WEB_TOKEN
          valueFrom: {secretKeyRef: {name: {{ quote $root.Values.page.tokenSecret }}, key: token}}
        {{- else if $root.Values.page.behindProxy }}
        - {name: SCHEDWATCH_WEB_BEHIND_PROXY, value: "true"}
        {{- else if $usesKafka }}
        {{- fail "a hub's fleet page needs page.tokenSecret or page.behindProxy" }}
        {{- else }}
        - {name: SCHEDWATCH_WEB_PAGE, value: "false"}
        {{- end }}
        {{- end }}
        {{- if $usesKafka }}
        {{- range $key, $value := dict "TLS" $kafka.tls "MECHANISM" $kafka.mechanism "USERNAME" ($own.username | default $kafka.username) }}
        {{- if $value }}
        - {name: SCHEDWATCH_KAFKA_SECURITY_{{ $key }}, value: {{ quote $value }}}
        {{- end }}
        {{- end }}
        {{- $isHub := eq $root.Values.shape "hub" }}
        {{- if $signing }}
        - {name: SCHEDWATCH_SIGNING_{{ ternary "SECRET" "KEY" $isHub }}_FILE, value: /etc/schedwatch/signing/{{ ternary "secret" "key" $isHub }}}
        {{- else if and (or $kafka.mechanism $kafka.secretKeys.certificate) (not (hasKey $root.Values.settings "signing")) }}
        {{- fail "Kafka has logins, so set signing.secret, or else settings.signing.required=false" }}
        {{- end }}
        {{- $variables := dict "ca" "CA" "certificate" "CERT" "key" "KEY" "password" "PASSWORD" "token" "TOKEN" }}
        {{- range $use, $key := $kafka.secretKeys }}
        {{- $_ := required "kafka.secretKeys needs kafka.secret, or a secret for each component" $secret }}
        - {name: SCHEDWATCH_KAFKA_SECURITY_{{ get $variables $use }}_FILE, value: {{ printf "/etc/schedwatch/kafka/%s" $key | quote }}}
        {{- end }}
        {{- end }}
        {{- range concat $root.Values.env ($own.env | default list) }}
        - {{ toJson . }}
        {{- end }}
      ports:
        - {name: http, containerPort: 8080}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 20
        timeoutSeconds: 10
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        timeoutSeconds: 5
      resources: {{ toJson $own.resources }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: settings, mountPath: /etc/schedwatch/settings, readOnly: true}
        {{- if has "/state" .component.args }}
        - {name: state, mountPath: /state}
        {{- end }}
        {{- if and $usesKafka $secret }}
        - {name: kafka, mountPath: /etc/schedwatch/kafka, readOnly: true}
        {{- end }}
        {{- if $signing }}
        - {name: signing, mountPath: /etc/schedwatch/signing, readOnly: true}
        {{- end }}
        {{- range $index, $path := $own.hostPaths }}
        - {name: host-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true}
        {{- end }}
  volumes:
    - {name: settings, configMap: {name: {{ include "schedwatch.name" $root }}}}
    {{- if .component.onEachNode }}
    - {name: state, hostPath: {path: {{ quote $own.stateHostPath }}, type: DirectoryOrCreate}}
    {{- else if ($own.storage).claim }}
    - {name: state, persistentVolumeClaim: {claimName: {{ include "schedwatch.name" $root }}-{{ .name }}}}
    {{- else if has "/state" .component.args }}
    - {name: state, emptyDir: {sizeLimit: {{ ($own.storage).size | default "16Mi" | quote }}}}
    {{- end }}
    {{- if and $usesKafka $secret }}
    - {name: kafka, secret: {secretName: {{ quote $secret }}}}
    {{- end }}
    {{- if $signing }}
    - {name: signing, secret: {secretName: {{ quote $signing }}}}
    {{- end }}
    {{- range $index, $path := $own.hostPaths }}
    - {name: host-{{ $index }}, hostPath: {path: {{ quote $path }}, type: Directory}}
    {{- end }}
{{- end -}}
