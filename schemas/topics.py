"""The topics, by their names after the prefix."""

from enum import StrEnum


class Topic(StrEnum):
    PROPOSED = "proposed-actions"
    PENDING = "pending-approval"
    APPROVED = "approved-actions"
    AUDIT = "audit"
    OUTCOMES = "outcomes"
    DEAD_LETTER = "dead-letter"
    DECISIONS = "decisions"
    EXECUTIONS = "executions"
    REPLIES = "replies"
    CHARGES = "charges"
    BUDGETS = "budgets"
    UNDO_CHECKS = "undo-checks"
    REVIEWS = "reviews"
    CONTROL = "control"
    CHECKPOINTS = "checkpoints"

    @property
    def has_one_partition(self) -> bool:
        return self in (Topic.CONTROL, Topic.CHECKPOINTS)
