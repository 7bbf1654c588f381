#!/usr/bin/env bash
# Gives one Kafka principal the rights of one schedwatch role, for the default topic names.
#
#   deploy/kafka-acls.sh ROLE User:NAME --bootstrap-server HOST:PORT [--command-config FILE]
#
# ROLE is collect, relay, process, notify, serve or replay (`diagnose --kafka`).
# Only `process` may create the pipeline's topics, so start it first.
set -euo pipefail

(($# >= 2)) || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
role=$1 principal=$2
connection=("${@:3}")

allow() {
    "${KAFKA_ACLS:-kafka-acls.sh}" "${connection[@]}" --add --allow-principal "$principal" "$@"
}

case $role in
collect)
    allow --operation Write --topic schedwatch.telemetry
    ;;
relay)
    # It also needs Read on the shippers' own topics.
    allow --operation Write --topic schedwatch.telemetry
    allow --operation Read --operation Write --topic schedwatch.snapshots
    allow --operation Create --operation Write --topic schedwatch.dead-letters
    allow --operation Read --group schedwatch.relay
    ;;
process)
    allow --operation Create --operation Read --operation Write \
        --topic schedwatch.telemetry --topic schedwatch.fleet --topic schedwatch.snapshots
    allow --operation Create --operation Write --topic schedwatch.diagnoses
    allow --operation Read --group schedwatch.telemetry.process
    ;;
notify)
    allow --operation Read --topic schedwatch.diagnoses
    allow --operation Read --group schedwatch.diagnoses. --resource-pattern-type prefixed
    ;;
serve)
    allow --operation Read --topic schedwatch.diagnoses --topic schedwatch.fleet
    ;;
replay)
    allow --operation Read --topic schedwatch.telemetry
    ;;
*)
    echo "unknown role: $role" >&2
    exit 2
    ;;
esac
