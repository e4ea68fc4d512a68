"""The AI reviewer: what it is asked, what counts as its answer, and how often it is wrong."""
