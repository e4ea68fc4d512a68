"""The gate role: it reads proposals and decisions, and commits what `processors.gate` returns."""
