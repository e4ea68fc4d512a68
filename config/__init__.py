"""The settings in `signoff.yaml`."""
