"""The shares that an action holds of budgets. Each leaves `held` once: it comes back, or it is kept for good."""

from collections.abc import Callable

from signoff.processors.gate.changes import Changes
from signoff.processors.gate.settings import GateSettings
from signoff.schemas.envelope import UNSETTLED, WITHOUT_EFFECT, Envelope, Wait
from signoff.schemas.messages import Recount, ShareBack
from signoff.schemas.verdict import Charge, LimitState, Share


class Shares:
    """A batch tells this of each move, wait and revision of an action that has met a limit."""

    def __init__(self, changes: Changes, settings: GateSettings, now: int) -> None:
        self._requests, self._damaged_at, self._now = changes.charges, settings.damaged_at, now

    def moved(self, envelope: Envelope, state: LimitState) -> None:
        state.clearing = None
        if envelope.status in WITHOUT_EFFECT and not envelope.claimed:
            self.give_back(state)
        elif envelope.status not in UNSETTLED:
            self.keep(state)

    def waits(self, state: LimitState, what: Wait) -> None:
        """Nothing that waits holds part of a ceiling, and what a person decides does not count against a `max`."""
        if what is not Wait.CEILING:
            state.clearing = None
        if not state.clearing:
            self.give_back(state, lambda share: share.is_ceiling or (what is Wait.HUMAN and not share.binds))

    def revised(self, earlier: LimitState | None, ceilings: tuple[Charge, ...]) -> LimitState:
        """The state of a new revision."""
        earlier = earlier or LimitState()
        self.give_back(earlier)
        return LimitState(ceilings, question=earlier.question, kept=earlier.kept)

    def give_back(self, state: LimitState, is_meant: Callable[[Share], bool] = lambda _: True) -> None:
        meant = [share for share in state.held if is_meant(share)]
        state.held = tuple(share for share in state.held if share not in meant)
        self._requests += [ShareBack(share) for share in meant if self.is_accounted_for(share)]

    def keep(self, state: LimitState) -> None:
        """The call may have happened. One that came later than its share counts against a ceiling from now."""
        held, state.held = state.held, ()
        state.kept += tuple(share.id for share in held)
        self._requests += [Recount(share) for share in held if share.is_ceiling and share.slice_ended < self._now]

    def granted_late(self, state: LimitState | None, share: Share) -> None:
        """The gate no longer waits for this share, or has it already. After an erasure it cannot tell which."""
        if state and share not in state.held and share.id not in state.kept and self.is_accounted_for(share):
            self._requests.append(ShareBack(share))

    def is_accounted_for(self, share: Share) -> bool:
        """False if the audit log has lost records since it was granted, which may have told of its call."""
        return share.at > self._damaged_at


def state_of(envelope: Envelope) -> LimitState:
    if envelope.limits is None:
        envelope.limits = LimitState()
    return envelope.limits
