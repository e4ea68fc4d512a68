"""A proposal's fields with their secrets masked, and their shape kept."""

import json
from typing import Any

from signoff.processors.findings.credentials import MASK, is_named_secret, mask_secrets
from signoff.processors.findings.fields import Role, role_of
from signoff.processors.findings.folding import fold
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


def masked(node: Any, role: Role = Role.NONE) -> Any:
    if isinstance(node, dict | list) and is_unremarkable(node, role):
        return node
    if isinstance(node, dict):
        result: Json = {}
        for position, (key, child) in enumerate(node.items()):
            name = mask_secrets(key)
            while name != key and (name in result or name in node):  # two masked keys stay two keys
                name = f"{name} {position}"
            result[name] = masked(child, role_of(key, node, role))
        return result
    if isinstance(node, list):
        return [masked(child, role) for child in node]
    if node is None or isinstance(node, bool):
        return node
    if is_named_secret(fold(str(plain_number(node))), role):
        return MASK
    return mask_secrets(node) if isinstance(node, str) else node
