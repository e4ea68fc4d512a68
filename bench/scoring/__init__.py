"""The scorers of accuracy.py, one for each file of labelled data."""
