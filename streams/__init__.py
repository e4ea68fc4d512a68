"""Kafka: topics, lanes, local stores, metrics and the embedded broker."""
