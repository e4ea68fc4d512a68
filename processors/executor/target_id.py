"""Which record an action writes."""

from signoff.schemas.strict_json import Json


def record_of(proposal: Json) -> str | None:
    """By its id alone: two agents may spell `system` and `object` differently, and still reach one record."""
    target = proposal.get("target")
    name = target.get("id") if isinstance(target, dict) else target
    if name is None:
        name = proposal.get("args", {}).get("path")
    return None if name is None else str(name)
