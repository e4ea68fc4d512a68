"""`processors/` in a model of Kafka, an executor and a target. docs/proof.md has the method."""
