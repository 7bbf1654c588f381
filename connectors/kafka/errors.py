"""Kafka's failures, each worded as one line for a person."""


class KafkaUnavailableError(Exception):
    """Kafka could not be reached, or refused what was asked of it."""


class KafkaSettingError(Exception):
    """A setting is malformed, or contradicts what the cluster already has."""
