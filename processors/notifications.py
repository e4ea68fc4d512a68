"""When a notification is due, and what it says. It goes to other services, so it holds nothing that an agent wrote."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo

from signoff.processors.presentation.headline import counted
from signoff.schemas.envelope import Envelope, Notice, Wait
from signoff.schemas.escape import visible

MAX_LISTED = 5
_TITLES = {
    Notice.REQUEST: "Waiting for a decision: {}",
    Notice.REMINDER: "Reminder, still waiting: {}",
    Notice.ESCALATION: "Escalation, close to the deadline: {}",
    Notice.IN_DOUBT: "In doubt, check the target: {}",
}


def due(envelope: Envelope, now: int, remind_at: float, escalate_at: float) -> Iterator[Notice]:
    terms = envelope.terms
    whole = terms.veto_ms if envelope.waiting_for is Wait.VETO and terms.veto_ms else terms.timeout_ms
    passed = 1 - ((envelope.expires_at or 0) - now) / whole
    for notice, share in ((Notice.REQUEST, None), (Notice.REMINDER, remind_at), (Notice.ESCALATION, escalate_at)):
        if notice not in envelope.notices and (share is None or passed >= share):
            yield notice


def message(notice: Notice, envelopes: Sequence[Envelope], url: str, agents: Collection[str]) -> tuple[str, str]:
    """A title and a body. The names in it come from the configuration and the policy."""
    lines = []
    for envelope in envelopes[:MAX_LISTED]:
        who = envelope.agent if envelope.agent in agents else "an unlisted agent"
        who += f" in team {envelope.team}" if envelope.team else ""
        veto = ", runs unless stopped" if envelope.waiting_for is Wait.VETO else ""
        lines.append(visible(f"{envelope.risk_level} from {who}{_cause(envelope)}{veto}: {url}/#/queue/{envelope.id}"))
    if len(envelopes) > MAX_LISTED:
        lines.append(f"and {len(envelopes) - MAX_LISTED:,} more: {url}/#/queue")
    return _TITLES[notice].format(counted(len(envelopes), "action")), "\n".join(lines)


def _cause(envelope: Envelope) -> str:
    """The gate puts a spent limit before the rules."""
    if not envelope.rules:
        return ""
    first = envelope.rules[0]
    return f", limit {first} is spent" if first in envelope.charged else f", rule {first}"


def last_time_of_day(clock: str, zone: tzinfo | None, now: int) -> int:
    """The latest moment, up to now, at which a clock in that zone showed `HH:MM`."""
    today = datetime.fromtimestamp(now / 1000, zone or UTC).date()
    days = (datetime.combine(today - timedelta(days=ago), time.fromisoformat(clock), zone or UTC) for ago in range(3))
    return next(moment for day in days if (moment := int(day.timestamp() * 1000)) <= now)
