"""A proposal's fields with their secrets masked, and their shape kept."""

import json
from typing import Any

from signoff.processors.findings.credentials import MASK, is_named_secret, mask_secrets
from signoff.processors.findings.fields import Role, role_of
from signoff.processors.findings.folding import fold
from signoff.processors.findings.literals import holds_substitution
from signoff.processors.findings.scan import may_hold_findings
from signoff.processors.work_limit import spend
from signoff.schemas.numbers import plain_number
from signoff.schemas.strict_json import Json

_FEW = 16
_NEUTRAL = (Role.NONE, Role.PROSE, Role.SOURCE)


def is_unremarkable(node: Json | list[Any], role: Role) -> bool:
    """Whether one scan shows that a large list or object needs no walk. If not, the walk is charged as work."""
    if len(node) > _FEW and role in _NEUTRAL:
        document = json.dumps(node, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        spend(len(document) / 50 + document.count(b",") / 5)
        if not may_hold_findings(document):
            return True
    spend(2 + (4 * len(node) if isinstance(node, list) else 8 * len(node) + sum(map(len, node)) / 4))
    return False


def masked_action(content: Json) -> Json:
    """For a proposal that may run. Only plain literals are masked, so that a reviewer sees all that it would do."""
    hidden: Json = masked(content, only_plain=True)
    return hidden


def masked(node: Any, role: Role = Role.NONE, *, only_plain: bool = False) -> Any:
    if isinstance(node, dict | list) and is_unremarkable(node, role):
        return node
    if isinstance(node, dict):
        result: Json = {}
        for position, (key, child) in enumerate(node.items()):
            name = mask_secrets(key, only_plain=only_plain)
            while name != key and (name in result or name in node):  # two masked keys stay two keys
                name = f"{name} {position}"
            result[name] = masked(child, role_of(key, node, role), only_plain=only_plain)
        return result
    if isinstance(node, list):
        return [masked(child, role, only_plain=only_plain) for child in node]
    if node is None or isinstance(node, bool):
        return node
    text = fold(str(plain_number(node)))
    if is_named_secret(text, role) and not (only_plain and holds_substitution(text)):
        return MASK
    return mask_secrets(node, only_plain=only_plain) if isinstance(node, str) else node
