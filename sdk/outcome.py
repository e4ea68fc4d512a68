"""Where an action stands, as an agent sees it."""

import hashlib
import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Self

from signoff.errors import NotExecuted


@dataclass(frozen=True)
class Outcome:
    id: str
    agent: str
    idempotency_key: str | None
    digest: str
    status: str
    waiting_for: str | None
    expires_at: datetime | None
    risk_level: str
    reason: str
    safe_alternative: str | None
    result: Any
    replayed: bool
    edits: tuple[dict[str, str], ...] = ()  # what people changed: by, field, before, after
    claimable: bool = False  # an approved permit that waits for its agent; only `ready` and `follow` tell
    team: str | None = None

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """From an outcome or an envelope."""
        values: dict[str, Any] = {field.name: document.get(field.name) for field in fields(cls)}
        values["expires_at"] = values["expires_at"] and datetime.fromisoformat(values["expires_at"])
        values["replayed"], values["claimable"] = bool(values["replayed"]), bool(values["claimable"])
        values["edits"] = tuple(values["edits"] or ())
        return cls(**values)

    @property
    def settled(self) -> bool:
        return self.status not in ("pending_approval", "approved")

    def raise_for_status(self) -> Self:
        """Raises NotExecuted unless the action ran. One that is still pending has not."""
        if self.status != "executed":
            raise NotExecuted(self)
        return self

    def __str__(self) -> str:
        state = f"still waiting for {self.waiting_for}" if self.waiting_for else self.status
        advice = f" Instead: {self.safe_alternative}" if self.safe_alternative else ""
        return f"{self.id} is {state}: {self.reason}{advice}"


def derive_key(source_event: str, target: str, *fields: str) -> str:
    """An idempotency key made of what caused the action, so that handling that event again proposes the same one."""
    parts = [source_event, target, *sorted(fields)]
    readable = ":".join(parts)
    if len(readable) <= 200 and not any(":" in part for part in parts):
        return readable
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
