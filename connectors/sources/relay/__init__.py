"""Relays other shippers' Kafka topics to the telemetry topic."""
