# These watch schedwatch itself, which cannot report that it has stopped. Each component is the job schedwatch-COMPONENT.
groups:
  - name: schedwatch
    rules:
      - alert: SchedwatchComponentDown
        expr: up{job=~"schedwatch-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot be scraped. Read its log."
      - alert: SchedwatchSourceDown
        expr: schedwatch_source_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stream }} of {{ $labels.cluster }} cannot be read. `schedwatch check` says why."
      - alert: SchedwatchSinkFailing
        expr: rate(schedwatch_sink_failures_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sink }} is not taking diagnoses. Its log says why."
      - alert: SchedwatchSettingAside
        expr: increase(schedwatch_set_aside_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} failed on a {{ $labels.what }} and went on without it. Its log has the error."
  - name: schedwatch-standalone
    rules:
      - alert: SchedwatchNotWatching
        expr: absent(rate(schedwatch_processed_records_total{job="schedwatch-watch"}[3m]) > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "`schedwatch watch` is not running or reads nothing, so scheduling problems go unseen."
  - name: schedwatch-agent
    rules:
      - alert: SchedwatchNotShipping
        # A collector sends a heartbeat every second.
        expr: rate(schedwatch_sent_records_total{job=~"schedwatch-(collector|node-logs)"}[3m]) == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Kafka has acknowledged nothing from {{ $labels.job }} at {{ $labels.instance }}."
  - name: schedwatch-hub
    rules:
      - alert: SchedwatchNotProcessing
        expr: absent(rate(schedwatch_processed_records_total{job="schedwatch-process"}[3m]) > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No worker is processing telemetry, so the whole fleet goes unseen. Check the workers and Kafka."
      - alert: SchedwatchLagging
        expr: sum by (job, topic) (schedwatch_lag_records) > 5000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value }} records behind in {{ $labels.topic }}, so alerts come late."
      - alert: SchedwatchSkippingRecords
        expr: increase(schedwatch_unreadable_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} skips records of {{ $labels.topic }}. Upgrade the hub before the agents."
      - alert: SchedwatchRefusingRecords
        # A series that has just appeared has no increase yet.
        expr: increase(schedwatch_refused_records_total[15m]) > 0 or (schedwatch_refused_records_total unless schedwatch_refused_records_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refuses records of {{ $labels.topic }} for their signature. Its log says whose."
      - alert: SchedwatchSkippingParts
        expr: increase(schedwatch_skipped_parts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot read all that a collector sends. Upgrade the hub before the agents."
      - alert: SchedwatchDeadLetters
        expr: rate(schedwatch_dead_letters_total[15m]) > 0.01 * rate(schedwatch_relayed_records_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of {{ $labels.topic }} cannot be decoded. The dead-letter topic says why."
