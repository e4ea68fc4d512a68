"""Past actions, as backtests and suggestions need them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from signoff.processors.policy.keys import refuse_secret_in
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.proposal import Proposal, proposal_from
from signoff.schemas.verdict import Level


@dataclass(frozen=True, slots=True)
class PastAction:
    proposal: Proposal
    id: str | None = None
    level: Level | None = None
    proposed_at: datetime | None = None
    undoable: bool = False
    held_secret: bool = False  # stored masked, so it cannot be judged again
    answer: Literal["approved", "rejected"] | None = None  # by a person


def past_action(record: Any) -> PastAction | None:
    """From an envelope in its JSON form, or a bare proposal. None for an envelope whose proposal was erased."""
    if not isinstance(record, dict) or "digest" not in record or "proposal" not in record:
        refuse_secret_in((proposal := proposal_from(record)).idempotency_key)
        return PastAction(proposal)
    if not record["proposal"]:
        return None
    try:
        history = record.get("history") or []
        times = [datetime.fromisoformat(entry["at"]) for entry in history if entry["event"] == "proposed"]
        return PastAction(
            proposal=proposal_from(record["proposal"] | {"labels": record.get("labels")}),
            id=record.get("id"),
            level=Level(record["risk_level"]) if record.get("risk_level") else None,
            proposed_at=times[0].replace(tzinfo=times[0].tzinfo or UTC) if times else None,
            undoable=bool((record.get("risk") or {}).get("undoable")),
            held_secret="builtin.secret" in (record.get("rules") or ()),
            answer=_answer(record),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidProposal(f"not an envelope as the gate writes it ({type(error).__name__}: {error})") from None


def _answer(envelope: dict[str, Any]) -> Literal["approved", "rejected"] | None:
    """Only a full approval of this very content counts, and not one that somebody later undid."""
    if envelope.get("status") == "rejected":
        return "rejected"
    cleared = any(entry["event"] == "approved" for entry in envelope.get("history") or ())
    by_a_person = any(approval["digest"] == envelope["digest"] for approval in envelope.get("approvals") or ())
    return "approved" if cleared and by_a_person and envelope.get("status") != "undone" else None
