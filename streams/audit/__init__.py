"""What an operator does with the topics: verify, reseal, recover, and read dead letters."""
