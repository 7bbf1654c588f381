# Routing for schedwatch's alerts. Use it as it is, or copy the routes, the inhibition rule and the receivers into yours.
# It reads three secrets from files, and only when it has something to send.
templates:
  - schedwatch.tmpl

route:
  receiver: slack
  # A fleet incident and its members have the same `problem`, so they wait in one group and leave as one notification.
  # Adding `cluster` here would keep that, but two clusters with one problem would then be two notifications.
  group_by: [problem]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: ['alertname="SchedwatchWatchdog"']
      receiver: dead-mans-switch
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 1m
    # With sinks.alert_consequences: a workload that waits for a cause which has the page. Send it to its team.
    - matchers: ['root_cause!=""']
      group_by: [cluster, namespace, root_cause]
    # What cannot be compared between clusters, such as the count of alerts over the limit.
    - matchers: ['problem=""']
      group_by: [cluster, alertname]
      routes:
        - matchers: ['severity="critical"']
          receiver: pagerduty
        - matchers: ['impact="down"']
          receiver: pagerduty
    - matchers: ['severity="critical"']
      receiver: pagerduty
    # A workload has run, and has no available replica. A cause has the worst impact of those that wait for it.
    - matchers: ['impact="down"']
      receiver: pagerduty
    # All replicas are available, and only an update waits.
    - matchers: ['impact="rollout"']
      group_wait: 10m
      repeat_interval: 24h

inhibit_rules:
  - source_matchers: ['alertname="SchedwatchFleetIncident"']
    target_matchers: ['alertname=~"Schedwatch.+"', 'alertname!="SchedwatchFleetIncident"', 'problem!=""']
    equal: [problem]

receivers:
  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack-url
        send_resolved: true
        title: '{{ template "schedwatch.slack.title" . }}'
        title_link: '{{ template "schedwatch.slack.title_link" . }}'
        fallback: '{{ template "schedwatch.slack.title" . }}'
        text: '{{ template "schedwatch.slack.text" . }}'
        # The text quotes pods and logs, so it is left out here: its * and _ are not formatting.
        mrkdwn_in: [pretext]

  - name: pagerduty
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-key
        severity: critical
        description: '{{ template "schedwatch.pagerduty.description" . }}'
        # Alertmanager leaves out a link whose address is empty.
        links:
          - {text: The incident and its fix, href: '{{ template "schedwatch.incident_url" . }}'}
          - {text: Runbook, href: '{{ template "schedwatch.runbook_url" . }}'}
        # Both replace a default, which would expand text from clusters as a template.
        details:
          firing: '{{ template "schedwatch.pagerduty.details" .Alerts.Firing }}'
          resolved: '{{ template "schedwatch.pagerduty.details" .Alerts.Resolved }}'

  # A service that pages when this stops arriving.
  - name: dead-mans-switch
    webhook_configs:
      - url_file: /etc/alertmanager/secrets/dead-mans-switch-url
        send_resolved: false
