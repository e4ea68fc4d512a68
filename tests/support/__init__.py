"""Real parts for tests and benchmarks: a broker, signoff's own processes, and a target that counts its calls."""
