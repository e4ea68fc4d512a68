"""`signoff audit`."""
