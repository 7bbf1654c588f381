# The objective: 99% of pods have a node within 300 seconds. docs/waits.md says how to change it.
groups:
  - name: schedwatch-objective-default
    rules:
      # A cluster's series move together from one worker to another, so these sums only rise.
      - record: schedwatch:pods:total
        labels: {objective: default, outcome: timely}
        expr: |
          sum by (cluster, team) (max without (instance, pod) (
            schedwatch_pod_wait_seconds_bucket{cluster=~".+", cause!~"placeholder", le=~"300(\\.0)?"}))
      - record: schedwatch:pods:total
        labels: {objective: default, outcome: placed_late}
        expr: |
          sum by (cluster, team) (max without (instance, pod) (
            schedwatch_pod_wait_seconds_count{cluster=~".+", cause!~"placeholder"}
            - ignoring (le) schedwatch_pod_wait_seconds_bucket{le=~"300(\\.0)?"}))
      - record: schedwatch:pods:total
        labels: {objective: default, outcome: deleted_late}
        expr: |
          sum by (cluster, team) (max without (instance, pod) (
            schedwatch_deleted_pod_wait_seconds_count{cluster=~".+", cause!~"placeholder"}
            - ignoring (le) schedwatch_deleted_pod_wait_seconds_bucket{le=~"300(\\.0)?"}))
      - record: schedwatch:overdue_pods:sum
        labels: {objective: default, outcome: still_waiting}
        expr: |
          sum by (cluster, team) (max without (instance, pod) (
            schedwatch_overdue_pods{cluster=~".+", cause!~"placeholder", longer_than="300"}))
      # A pod that still waits counts in every window.
      - record: schedwatch:pods:in_window
        labels: {objective: default, window: 5m}
        expr: increase(schedwatch:pods:total{objective="default"}[5m]) or schedwatch:overdue_pods:sum{objective="default"}
      - record: schedwatch:pods:in_window
        labels: {objective: default, window: 30m}
        expr: increase(schedwatch:pods:total{objective="default"}[30m]) or schedwatch:overdue_pods:sum{objective="default"}
      - record: schedwatch:pods:in_window
        labels: {objective: default, window: 1h}
        expr: increase(schedwatch:pods:total{objective="default"}[1h]) or schedwatch:overdue_pods:sum{objective="default"}
      - record: schedwatch:pods:in_window
        labels: {objective: default, window: 6h}
        expr: increase(schedwatch:pods:total{objective="default"}[6h]) or schedwatch:overdue_pods:sum{objective="default"}
      # At a burn rate of 1, the budget lasts exactly as long as the objective's period.
      - record: schedwatch:wait_budget:cluster_burn_rate
        labels: {objective: default}
        expr: |
          sum by (objective, window, cluster) (schedwatch:pods:in_window{objective="default", outcome!="timely"})
          / (sum by (objective, window, cluster) (schedwatch:pods:in_window) > 0) / (1 - 99 / 100)
      - record: schedwatch:wait_budget:team_burn_rate
        labels: {objective: default}
        expr: |
          sum by (objective, window, team) (schedwatch:pods:in_window{objective="default", outcome!="timely", team!=""})
          / (sum by (objective, window, team) (schedwatch:pods:in_window) > 0) / (1 - 99 / 100)
      # Of a budget for 30 days, 2% went in the last hour, or 5% in the last six, and it still goes.
      - alert: SchedwatchWaitBudgetBurning
        expr: |
          max without (window) (
            (
              schedwatch:wait_budget:cluster_burn_rate{window="1h"} > 14.4
              and ignoring (window) schedwatch:wait_budget:cluster_burn_rate{window="5m"} > 14.4
              or schedwatch:wait_budget:cluster_burn_rate{window="6h"} > 6
              and ignoring (window) schedwatch:wait_budget:cluster_burn_rate{window="30m"} > 6
            )
            and sum by (objective, window, cluster) (schedwatch:pods:in_window{objective="default", outcome!="timely"}) >= 5
          )
        for: 2m
        labels: {objective: default, severity: warning}
        annotations:
          summary: >-
            Too many pods in {{ $labels.cluster }} wait longer than 300 s for a node. The budget goes
            {{ printf "%.0f" $value }} times as fast as it may. schedwatch's page says what they wait for.
      - alert: SchedwatchTeamWaitBudgetBurning
        expr: |
          max without (window) (
            (
              schedwatch:wait_budget:team_burn_rate{window="1h"} > 14.4
              and ignoring (window) schedwatch:wait_budget:team_burn_rate{window="5m"} > 14.4
              or schedwatch:wait_budget:team_burn_rate{window="6h"} > 6
              and ignoring (window) schedwatch:wait_budget:team_burn_rate{window="30m"} > 6
            )
            and sum by (objective, window, team) (schedwatch:pods:in_window{objective="default", outcome!="timely"}) >= 5
          )
        for: 2m
        labels: {objective: default, severity: warning}
        annotations:
          summary: >-
            Too many pods of {{ $labels.team }} wait longer than 300 s for a node. The budget goes
            {{ printf "%.0f" $value }} times as fast as it may. schedwatch's page says what they wait for.
