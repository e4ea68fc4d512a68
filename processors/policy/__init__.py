"""The policy: from a proposal to a verdict."""

from signoff.processors.policy.loading import load_policy
from signoff.processors.policy.policy import Policy

__all__ = ["Policy", "load_policy"]
