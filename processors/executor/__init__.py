"""The executor's decisions: when a call may be made, and what of its answer is stored."""
