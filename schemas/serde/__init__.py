"""Records as bytes: Avro, JSON and Confluent's framing."""
