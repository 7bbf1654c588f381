# standalone: `watch` on this cluster, with no Kafka.
# agent:      `collect` from this cluster to Kafka.
# hub:        `process`, `notify` and `serve`, for the whole fleet.
shape: standalone

# This cluster's name in diagnoses and alerts. An agent must have one that no other cluster has.
cluster: ""

image:
  # No image is published: build the Dockerfile and push it to your registry.
  repository: schedwatch
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

alertmanager: []
otlp: ""

# Any other setting, as in a --config file. It is stored in a ConfigMap, so give secrets through `env`.
settings: {}
# Variables for every container, such as SCHEDWATCH_WEBHOOK from a secretKeyRef.
env: []

kafka:
  brokers: []
  tls: false
  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM. PLAIN and OAUTHBEARER need TLS, unless
  # settings.kafka_security.allow_cleartext_secret is true.
  mechanism: ""
  # A component that has a `username` and `secret` of its own logs in with those.
  username: ""
  # The name of a Secret that exists, and the keys in it that are to be used.
  secret: ""
  secretKeys: {}
  #   ca: ca.crt
  #   certificate: tls.crt
  #   key: tls.key
  #   password: password
  #   token: token

# Signatures keep one cluster from speaking for another. Where Kafka has logins, a hub and its agents need them.
signing:
  # The name of a Secret that exists. A hub's has the key `secret`. An agent's has the key `key`, from `schedwatch key`.
  secret: ""

# The fleet page, which quotes pods and logs. A hub needs one of these; without them, standalone serves no page.
page:
  # The name of a Secret with the key `token`, which a browser gives as the password.
  tokenSecret: ""
  # Serve it with no token, because something in front of it authenticates.
  behindProxy: false
  # Where people open it. Alerts link to their incident and runbook there. The default suits `kubectl port-forward`.
  url: http://localhost:8080

rbac:
  create: true
  # Pod logs can be read in these namespaces only.
  logNamespaces: [kube-system]
  # Adds the rights to OpenShift's scheduler log and intended configuration.
  openshift: false
  # The ConfigMap in openshift-config that the Scheduler object names, if it names one.
  openshiftPolicy: ""

# Every component also takes nodeSelector, tolerations, affinity, priorityClassName, podAnnotations and env.
watch:
  # Its incidents and their history. An emptyDir outlives the container, and a claim the pod too.
  storage:
    # A claim's volume is often tied to one zone. If that zone is lost, `watch` cannot start elsewhere to report it.
    claim: false
    # Default: the cluster's default class.
    className: ""
    size: 1Gi
  resources:
    requests: {cpu: 250m, memory: 192Mi}
    limits: {memory: 768Mi}

collector:
  resources:
    requests: {cpu: 250m, memory: 160Mi}
    limits: {memory: 768Mi}

# With an agent: reads the scheduler's log files on each control-plane node, even while the API server is down.
# It mounts host paths and runs as root, so its namespace must allow the privileged Pod Security level.
nodeLogs:
  enabled: false
  files:
    - /var/log/pods/kube-system_kube-scheduler-*/kube-scheduler/*.log
    - /var/log/pods/openshift-kube-scheduler_openshift-kube-scheduler-*/kube-scheduler/*.log
  hostPaths: [/var/log/pods]
  stateHostPath: /var/lib/schedwatch
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 192Mi}

process:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

notify:
  # It needs a sink: `alertmanager`, `otlp`, or a webhook.
  enabled: true
  # One delivers to each sink, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

serve:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 384Mi}

# With a hub: relays these topics, which other log shippers write.
relay:
  topics: []
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with the label that Grafana's dashboard sidecar looks for.
  dashboard: false
  labels: {}
  # With prometheusRule: "PERCENT of pods have a node within SECONDS". Another entry takes the rest from `default`,
  # and is enabled whether or not that is.
  objectives:
    default:
      enabled: true
      percent: 99
      # 1, 5, 15, 30, 60, 120, 300, 600, 1800 or 3600.
      seconds: 300
      # A regular expression for the names of the clusters that it is for.
      clusters: ".+"
      # One of settings.pass_labels, as it is spelt in an alert.
      teamLabel: team
      ignoredCauses: [placeholder]
      # Fewer late pods than this raise no alert, however quiet the cluster is.
      leastLatePods: 5
      severity: warning
