global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [rules.yaml, objective.yaml]
alerting:
  alert_relabel_configs:
    # The rules are those of every shape, and nothing runs `watch` here.
    - {source_labels: [alertname], regex: SchedwatchNotWatching, action: drop}
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - {job_name: schedwatch-collector, static_configs: [{targets: ["replay:8080"]}]}
  - {job_name: schedwatch-process, static_configs: [{targets: ["process:8080"]}]}
  - {job_name: schedwatch-notify, static_configs: [{targets: ["notify:8080"]}]}
  - {job_name: schedwatch-serve, static_configs: [{targets: ["serve:8080"]}]}
