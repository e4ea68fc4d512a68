"""Real brokers and real workers under load, while they are killed. docs/proof.md has the method."""
