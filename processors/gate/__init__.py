"""The gate's decisions. Start with `step`."""
