"""`signoff policy`."""
