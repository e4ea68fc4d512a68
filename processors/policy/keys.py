"""An idempotency key is stored as it is, since masks would make two keys one. So it may hold no secret."""

import re

from signoff.processors.findings.credentials import mask_secrets, may_hold_secret
from signoff.schemas.errors import InvalidProposal

# Outside a URL a colon only joins the parts of a key: `reset-password:user-17` gives no password.
_URL_OR_JOINT = re.compile(r"(://\S*)|(?<=\w):(?=\w)")


def refuse_secret_in(key: str | None) -> None:
    if key is not None and may_hold_secret(key):
        text = _URL_OR_JOINT.sub(lambda found: found[1] or "/", key)
        if mask_secrets(text) != text:
            raise InvalidProposal(
                "holds a secret, and keys are stored unmasked; use an id or a hash", "idempotency_key"
            )
