"""An idempotency key is stored as it is, since masks would make two keys one. So it may hold no secret."""

import re

import re2

from signoff.processors.findings.credentials import TRIGGER, mask_secrets
from signoff.processors.findings.folding import fold
from signoff.schemas.errors import InvalidProposal

# A set of one is RE2's cheapest call. An escape can hide where a secret starts.
_suspects = re2.Set.SearchSet()
_suspects.Add(rf"{TRIGGER}|\\")
_suspects.Compile()
# Outside a URL a colon only joins the parts of a key: `reset-password:user-17` gives no password.
_URL_OR_JOINT = re.compile(r"(://\S*)|(?<=\w):(?=\w)")


def refuse_secret_in(key: str | None) -> None:
    if key is not None and _suspects.Match(fold(key).encode()):
        text = _URL_OR_JOINT.sub(lambda found: found[1] or "/", key)
        if mask_secrets(text) != text:
            raise InvalidProposal(
                "holds a secret, and keys are stored unmasked; use an id or a hash", "idempotency_key"
            )
