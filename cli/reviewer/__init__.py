"""`signoff reviewer`."""
