"""The executor role: it queues clearances, commits claims and results, and calls the targets."""
