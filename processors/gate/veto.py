"""A veto window. Its time runs only while a console shows the action, because only then can somebody stop it."""

from signoff.processors.gate import stages
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.lifecycle import GATE, Event, awaits
from signoff.processors.gate.quorum import unexpired_approvals
from signoff.schemas.envelope import Envelope
from signoff.schemas.messages import Shown

LOOK_AGAIN_MS = 60_000  # when to check a window that no console shows; a `Shown` moves the deadline at once
_GAP_WORTH_RECORDING_MS = 2000


def on_shown(batch: Batch, envelope: Envelope, shown: Shown) -> None:
    window = envelope.window
    if window is None or not awaits(envelope, shown):
        return
    since, until = max(shown.since, window.counted_until), min(shown.until, window.gives_up_at)
    if until <= since or not window.left_ms:
        return
    if (gap := since - window.counted_until) >= _GAP_WORTH_RECORDING_MS:
        batch.record_ignored_event(envelope, "veto_extended", GATE, f"no console showed it for {gap // 1000} s")
    window.left_ms, window.counted_until = max(0, window.left_ms - (until - since)), until
    # A window that has run out still ends by its deadline, which fires only after every earlier veto has been read.
    batch.move_deadline(envelope, min(until + window.left_ms, window.gives_up_at))


def on_due(batch: Batch, envelope: Envelope) -> None:
    window = envelope.window
    if window and not window.left_ms:
        envelope.approvals = unexpired_approvals(envelope, batch.now)
        stages.clear(batch, envelope, Event.VETO_ELAPSED, GATE, "nobody stopped it within the veto window")
    elif window and batch.now < window.gives_up_at:
        batch.move_deadline(envelope, min(batch.now + max(window.left_ms, LOOK_AGAIN_MS), window.gives_up_at))
    else:
        batch.move(envelope, Event.EXPIRED, GATE, "no console showed it for the whole veto window")
