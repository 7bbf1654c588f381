# Every diagnosis of each recording, with its highest severity. Model-labelled, from the fault that was injected.
apiserver-outage-1.22:
- apiserver_unreachable/refused resolved critical
- leader_election/lease_lost resolved warning, caused by apiserver_unreachable
- leader_election/no_leader resolved critical, caused by leader_election
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-outage-1.25:
- apiserver_unreachable/refused resolved critical
- leader_election/lease_lost resolved warning, caused by apiserver_unreachable
- leader_election/no_leader resolved critical, caused by leader_election
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-outage-1.29:
- apiserver_unreachable/refused resolved critical
- leader_election/lease_lost resolved warning, caused by apiserver_unreachable
- leader_election/no_leader resolved critical, caused by leader_election
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-outage-1.34:
- apiserver_unreachable/refused resolved critical
- leader_election/lease_lost resolved warning, caused by apiserver_unreachable
- leader_election/no_leader resolved critical, caused by leader_election
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-restart-1.22:
- apiserver_unreachable/timeout resolved info
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-restart-1.25:
- apiserver_unreachable/refused resolved info
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-restart-1.29:
- apiserver_unreachable/refused resolved info
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
apiserver-restart-1.34:
- apiserver_unreachable/refused resolved info
- rbac_denied/startup_race resolved info, caused by apiserver_unreachable
bad-token-1.22:
- auth_failed/unauthorized firing critical, alerts
bad-token-1.29:
- auth_failed/unauthorized firing critical, alerts
bad-token-1.34:
- auth_failed/unauthorized firing critical, alerts
burst-1.25:
- failed_scheduling/insufficient_resources firing warning, alerts
- failed_scheduling/insufficient_resources firing warning, alerts
- failed_scheduling/node_selector firing warning, alerts
burst-1.34:
- failed_scheduling/insufficient_resources firing warning, alerts
- failed_scheduling/insufficient_resources firing warning, alerts
- failed_scheduling/node_selector firing warning, alerts
burst-clears-1.34:
- failed_scheduling/insufficient_resources resolved info
- failed_scheduling/node_selector resolved info
claim-named-podgroup:
- failed_scheduling/volume_missing firing warning, alerts
cold-start-1.22:
- rbac_denied/startup_race resolved info
cold-start-1.25:
- rbac_denied/startup_race resolved info
cold-start-1.29:
- rbac_denied/startup_race resolved info
cold-start-1.34:
- rbac_denied/startup_race resolved info
drain-1.34:
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
- pool_blocked/full firing info, caused by nodes_unavailable
drain-1.37:
- failed_scheduling/host_ports firing warning, caused by nodes_unavailable
- failed_scheduling/host_ports firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
ha-crash-1.22:
- leader_election/no_leader resolved info
ha-crash-1.25:
- leader_election/no_leader resolved info
ha-crash-1.29:
- leader_election/no_leader resolved info
ha-crash-1.34:
- leader_election/no_leader resolved info
ha-healthy-1.22: []
ha-healthy-1.29: []
ha-healthy-1.34: []
invalid-config-apiversion-1.22:
- scheduler_config/invalid firing critical, alerts
invalid-config-apiversion-1.25:
- scheduler_config/invalid firing critical, alerts
invalid-config-apiversion-1.29:
- scheduler_config/invalid firing critical, alerts
invalid-config-apiversion-1.34:
- scheduler_config/invalid firing critical, alerts
invalid-config-field-1.22:
- scheduler_config/invalid firing critical, alerts
invalid-config-field-1.25:
- scheduler_config/invalid firing critical, alerts
invalid-config-field-1.29:
- scheduler_config/invalid firing critical, alerts
invalid-config-field-1.34:
- scheduler_config/invalid firing critical, alerts
invalid-config-plugin-1.22:
- scheduler_config/invalid firing critical, alerts
invalid-config-plugin-1.25:
- scheduler_config/invalid firing critical, alerts
invalid-config-plugin-1.29:
- scheduler_config/invalid firing critical, alerts
invalid-config-plugin-1.34:
- scheduler_config/invalid firing critical, alerts
invalid-config-value-1.22:
- scheduler_config/invalid firing critical, alerts
invalid-config-value-1.25:
- scheduler_config/invalid firing critical, alerts
invalid-config-value-1.29:
- scheduler_config/invalid firing critical, alerts
invalid-config-value-1.34:
- scheduler_config/invalid firing critical, alerts
json-logs-1.22:
- failed_scheduling/insufficient_resources firing warning, alerts
- leader_election/no_leader resolved info
- rbac_denied/startup_race resolved info
json-logs-1.29:
- failed_scheduling/insufficient_resources firing warning, alerts
- leader_election/no_leader resolved info
- rbac_denied/startup_race resolved info
json-logs-1.34:
- failed_scheduling/insufficient_resources firing warning, alerts
- rbac_denied/startup_race resolved info
missing-label-1.25:
- failed_scheduling/node_selector firing warning, alerts
missing-label-1.34:
- failed_scheduling/node_selector firing warning, alerts
missing-label-fixed-1.25:
- failed_scheduling/node_selector resolved info
missing-label-fixed-1.34:
- failed_scheduling/node_selector resolved info
missing-permission-informer-1.25:
- rbac_denied/missing_permission firing critical, alerts
missing-permission-informer-1.34:
- rbac_denied/missing_permission firing critical, alerts
missing-permission-informer-restored-1.22:
- rbac_denied/missing_permission resolved critical
missing-permission-informer-restored-1.29:
- rbac_denied/missing_permission resolved critical
missing-permission-informer-restored-1.34:
- rbac_denied/missing_permission resolved critical
missing-permission-lease-1.34:
- leader_election/slow_acquire firing warning, caused by rbac_denied
- rbac_denied/missing_permission firing critical, alerts
missing-permission-lease-restored-1.34:
- leader_election/slow_acquire resolved warning, caused by rbac_denied
- rbac_denied/missing_permission resolved critical
no-leader-1.22:
- leader_election/no_leader firing critical, alerts
- scheduler_stalled/not_scheduling firing critical, caused by leader_election
no-leader-1.29:
- leader_election/no_leader firing critical, alerts
- scheduler_stalled/not_scheduling firing critical, caused by leader_election
no-leader-1.34:
- leader_election/no_leader firing critical, alerts
- scheduler_stalled/not_scheduling firing critical, caused by leader_election
node-lost-1.34:
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/node_selector firing warning, alerts
- nodes_unavailable/not_ready firing warning, alerts
- pool_blocked/full firing info, caused by nodes_unavailable
node-named-vanguard:
- apiserver_unreachable/refused firing critical, alerts
- leader_election/lease_lost firing warning, caused by apiserver_unreachable
ordinary-day-1.34:
- failed_scheduling/insufficient_resources resolved info
- nodes_unavailable/drained firing info
- nodes_unavailable/not_ready firing info
per-node-100-1.34:
- failed_scheduling/pod_anti_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-101-1.34:
- failed_scheduling/topology_spread firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-102-1.34:
- failed_scheduling/topology_spread firing warning, alerts
- nodes_unavailable/drained firing info
per-node-103-1.34:
- failed_scheduling/pod_anti_affinity firing warning, alerts
per-node-104-1.34:
- failed_scheduling/topology_spread firing warning, alerts
- nodes_unavailable/drained firing info
per-node-105-1.34:
- failed_scheduling/insufficient_resources firing warning, alerts
- nodes_unavailable/drained firing info
per-node-106-1.34:
- failed_scheduling/pod_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-107-1.34:
- failed_scheduling/pod_affinity firing warning, alerts
- nodes_unavailable/drained firing info
per-node-108-1.34:
- failed_scheduling/pod_affinity firing warning, alerts
- nodes_unavailable/drained firing info
per-node-109-1.34:
- failed_scheduling/pod_anti_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-110-1.34:
- failed_scheduling/pod_affinity firing warning, alerts
- nodes_unavailable/drained firing info
per-node-111-1.34:
- failed_scheduling/pod_anti_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-200-1.25:
- failed_scheduling/insufficient_resources firing warning, alerts
- nodes_unavailable/drained firing info
per-node-201-1.25:
- failed_scheduling/pod_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
per-node-202-1.25:
- failed_scheduling/pod_anti_affinity firing warning, caused by nodes_unavailable
- nodes_unavailable/drained firing warning, alerts
preempting-1.34:
- failed_scheduling/insufficient_resources firing info
- preemption/evicted firing info
preempting-1.37:
- failed_scheduling/insufficient_resources firing info
- failed_scheduling/insufficient_resources firing warning, caused by preemption
- preemption/evicted firing warning, alerts
repeated-1.25:
- failed_scheduling/insufficient_resources firing warning, alerts
repeated-1.34:
- failed_scheduling/insufficient_resources firing warning, alerts
rollout-deadlock-1.34:
- failed_scheduling/pod_anti_affinity firing warning, alerts
running-pod-resize-deferred: []
silent-waits-1.34:
- provisioning_failed/missing_template firing warning, alerts
- provisioning_failed/no_provisioner firing warning, alerts
silent-waits-1.37:
- provisioning_failed/missing_template firing warning, alerts
- provisioning_failed/no_provisioner firing warning, alerts
surge-stuck-1.37:
- failed_scheduling/insufficient_resources firing warning, alerts
wrong-ca-1.22:
- auth_failed/certificate firing critical, alerts
wrong-ca-1.29:
- auth_failed/certificate firing critical, alerts
wrong-ca-1.34:
- auth_failed/certificate firing critical, alerts
wrong-identity-anonymous-1.22:
- rbac_denied/wrong_identity firing critical, alerts
wrong-identity-anonymous-1.29:
- rbac_denied/wrong_identity firing critical, alerts
wrong-identity-anonymous-1.34:
- rbac_denied/wrong_identity firing critical, alerts
wrong-identity-user-1.22:
- rbac_denied/wrong_identity firing critical, alerts
wrong-identity-user-1.29:
- rbac_denied/wrong_identity firing critical, alerts
wrong-identity-user-1.34:
- rbac_denied/wrong_identity firing critical, alerts
zone-lost-1.34:
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- failed_scheduling/insufficient_resources firing warning, caused by nodes_unavailable
- nodes_unavailable/not_ready firing critical, alerts
- pool_blocked/full firing info, caused by nodes_unavailable
zone-lost-1.37:
- failed_scheduling/host_ports firing warning, caused by nodes_unavailable
- failed_scheduling/host_ports firing warning, caused by nodes_unavailable
- nodes_unavailable/not_ready firing critical, alerts
