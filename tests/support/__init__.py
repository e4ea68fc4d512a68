"""Real parts for tests and benchmarks: a broker, signoff's own processes, and a target that counts its calls."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]  # the top of the checkout
