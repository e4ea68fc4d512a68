"""A first policy, drafted from what tools say of themselves."""

from signoff.processors.policy.draft.render import draft_policy
from signoff.processors.policy.draft.tools import Tool, read_tools

__all__ = ["Tool", "draft_policy", "read_tools"]
