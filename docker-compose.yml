# A demonstration: the whole pipeline, fed with the incidents in examples/ as if they were happening now.
#
#   docker compose up --build
#
# Fleet page :8080, Alertmanager :9093, Jaeger :16686, Prometheus :9090, Grafana :3000, Kafka :9092; all on 127.0.0.1.
# Nothing asks for a login, and `docker compose down --volumes` deletes all data.
name: schedwatch

x-schedwatch: &schedwatch
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  environment: &environment
    SCHEDWATCH_KAFKA: kafka:19092
    SCHEDWATCH_LISTEN: 0.0.0.0:8080
    SCHEDWATCH_SINKS_PAGE_URL: http://localhost:8080
    SCHEDWATCH_SINKS_TRACE_URL: http://localhost:16686/trace/{trace_id}
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 5s
    timeout: 5s
    retries: 24

services:
  kafka:
    image: apache/kafka:4.0.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  process:
    <<: *schedwatch
    command: [process]

  notify:
    <<: *schedwatch
    command: [notify, --alertmanager, "http://alertmanager:9093", --otlp, "http://jaeger:4318"]

  serve:
    <<: *schedwatch
    command: [serve]
    environment:
      <<: *environment
      # Its port is published on loopback only.
      SCHEDWATCH_WEB_BEHIND_PROXY: "true"
    ports: ["127.0.0.1:8080:8080"]

  replay:
    <<: *schedwatch
    entrypoint: [python, /demo/replay.py]
    command: [/demo/examples]
    volumes:
      - ./deploy/compose/replay.py:/demo/replay.py:ro
      - ./examples:/demo/examples:ro
    # An incident that is over before anyone listens never alerts.
    depends_on:
      process: {condition: service_healthy}
      notify: {condition: service_healthy}
      alertmanager: {condition: service_healthy}
      jaeger: {condition: service_healthy}

  alertmanager:
    image: prom/alertmanager:v0.31.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
    healthcheck:
      test: [CMD, wget, --quiet, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]
      interval: 5s
      retries: 24

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      test: [CMD, wget, --quiet, -O, /dev/null, "http://127.0.0.1:16686/"]
      interval: 5s
      retries: 24

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/schedwatch/files/rules.yaml:/etc/prometheus/rules.yaml:ro
      - ./deploy/helm/schedwatch/files/objective.yaml:/etc/prometheus/objective.yaml:ro
    healthcheck:
      test: [CMD, wget, --quiet, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      retries: 24

  grafana:
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/schedwatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./deploy/compose/grafana-datasources.yml:/etc/grafana/provisioning/datasources/schedwatch.yml:ro
      - ./deploy/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/schedwatch.yml:ro
      - ./deploy/helm/schedwatch/files/dashboard.json:/etc/grafana/dashboards/schedwatch.json:ro
      - ./deploy/helm/schedwatch/files/waits-dashboard.json:/etc/grafana/dashboards/schedwatch-waits.json:ro
    healthcheck:
      test: [CMD, wget, --quiet, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      retries: 24
