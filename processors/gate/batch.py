"""The working set of one step: the envelopes touched, and the records that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from signoff.processors.gate import lifecycle
from signoff.processors.gate.lifecycle import MAX_REASON, NEXT_STATUS, STRIKES, Event
from signoff.processors.gate.settings import GateSettings
from signoff.schemas.envelope import UNSETTLED, Clearance, Context, DeadLetter, Envelope, Outcome
from signoff.schemas.messages import ChargeRequest, Refusal, Reply
from signoff.schemas.proposal import Proposal
from signoff.schemas.verdict import Verdict

if TYPE_CHECKING:
    from signoff.processors.gate.admission import Arrival

Lookup = Callable[[str], Envelope | None]
OTHER_AGENTS = "other"


class NotAccepted(Exception):
    def __init__(self, refusal: Refusal, detail: str) -> None:
        self.refusal, self.detail = refusal, detail


@dataclass(slots=True)
class Changes:
    """All of this is committed in one transaction, or none of it."""

    envelopes: dict[str, Envelope] = field(default_factory=dict)
    pending: dict[str, Envelope | None] = field(default_factory=dict)  # None once it is decided
    contexts: dict[str, Context | None] = field(default_factory=dict)
    clearances: list[Clearance] = field(default_factory=list)
    charges: list[ChargeRequest] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    forwards: list[tuple["Arrival", int]] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    arrivals: list[tuple[str, str, str]] = field(default_factory=list)  # agent, risk level, status
    reviews: list[tuple[str, str, str]] = field(default_factory=list)  # kind, reviewer, decision
    handovers: list[tuple[str]] = field(default_factory=list)  # to people: human or veto
    decision_times: list[tuple[str, int]] = field(default_factory=list)  # person, milliseconds
    warnings: list[str] = field(default_factory=list)  # for the log


class Batch:
    def __init__(self, setup: GateSettings, partition: int, known: Lookup, now: int) -> None:
        self.setup, self.partition, self.now = setup, partition, now
        self.changes = Changes()
        self._known = known

    def find(self, action_id: str) -> Envelope | None:
        return self.changes.envelopes.get(action_id) or self._known(action_id)

    def classify(self, proposal: Proposal) -> Verdict:
        setup = self.setup
        if setup.policy_problem:
            raise NotAccepted(Refusal.HALTED, setup.policy_problem)
        route = setup.route(proposal.type)
        undoable = route is not None and route.can_undo(proposal.content)
        verdict = setup.policy.classify(proposal, undoable=undoable, agent_listed=proposal.agent in setup.agent_keys)
        self.changes.warnings += verdict.errors
        return verdict

    def record(self, envelope: Envelope, event: str, actor: str, reason: str = "") -> None:
        lifecycle.record(envelope, self.now, event, actor, reason)
        self.keep(envelope)

    def record_ignored_event(self, envelope: Envelope, event: str, actor: str, reason: str = "") -> None:
        lifecycle.record_ignored_event(envelope, self.now, event, actor, reason)
        self.keep(envelope)

    def keep(self, envelope: Envelope) -> None:
        envelope.version += 1
        self.changes.envelopes[envelope.id] = envelope

    def move(self, envelope: Envelope, event: Event, actor: str, reason: str, expires_at: int | None = None) -> None:
        """The only way from one status to another."""
        status = NEXT_STATUS.get((envelope.status, event))
        if status is None:
            raise self.too_late(envelope, event.value, actor)
        self.leave_queue(envelope)
        envelope.status, envelope.expires_at = status, expires_at
        envelope.reason = reason[:MAX_REASON] or envelope.reason
        envelope.strikes += STRIKES.get(event, 0)
        self.record(envelope, event.value, actor, reason)
        self.count_arrival(envelope)
        if status not in UNSETTLED:  # those are about to change
            self.announce(envelope)

    def leave_queue(self, envelope: Envelope) -> None:
        if envelope.waiting_for:
            envelope.waiting_for = self.changes.pending[envelope.id] = None
            if envelope.has_context:
                self.changes.contexts[envelope.id] = None

    def too_late(self, envelope: Envelope, what: str, actor: str) -> NotAccepted:
        """Audit an event that the action's status rules out."""
        detail = f"the action is already {envelope.status}"
        self.record_ignored_event(envelope, "refused", actor, f"{what}: {detail}")
        return NotAccepted(Refusal.CONFLICT, detail)

    def count_arrival(self, envelope: Envelope) -> None:
        agent = envelope.agent if envelope.agent in self.setup.agent_keys else OTHER_AGENTS
        self.changes.arrivals.append((agent, envelope.risk_level, envelope.status))

    def announce(self, envelope: Envelope, replayed: bool = False) -> None:
        self.changes.outcomes.append(envelope.outcome(replayed))

    def answer(self, request: str | None, envelope: Envelope, replayed: bool = False) -> None:
        if request:
            self.changes.replies.append(Reply(request, envelope.outcome(replayed), envelope.version))

    def refuse(self, request: str | None, refused: NotAccepted) -> None:
        if request:
            self.changes.replies.append(Reply(request, refusal=refused.refusal, detail=refused.detail))

    def finish(self) -> Changes:
        for envelope in self.changes.envelopes.values():
            if envelope.waiting_for:
                self.changes.pending[envelope.id] = envelope
        return self.changes
