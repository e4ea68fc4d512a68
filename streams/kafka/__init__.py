"""Talking to Kafka: clients, topics, ACLs, diagnosis and the embedded broker."""
