apiVersion: 1
providers:
  - {name: schedwatch, type: file, options: {path: /etc/grafana/dashboards}}
