"""The outside world: the targets that actions are run on."""
