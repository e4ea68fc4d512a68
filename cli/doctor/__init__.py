"""`signoff doctor`."""
