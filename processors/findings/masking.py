"""A proposal's fields with their secrets masked, and their shape kept."""

from typing import Any

from signoff.processors.findings.credentials import MASK, is_named_secret, mask_secrets
from signoff.processors.findings.fields import Role, role_of
from signoff.processors.findings.folding import fold
from signoff.schemas.numbers import plain_number
from signoff.schemas.strict_json import Json


def masked(node: Any, role: Role = Role.NONE) -> Any:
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
