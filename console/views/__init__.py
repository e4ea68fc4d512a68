"""What the console holds of the topics. Each can be rebuilt from Kafka."""
