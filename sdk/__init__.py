"""An approval gate for AI agents."""
