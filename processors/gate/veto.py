"""A veto window. Silence is consent only for the time in which somebody could have spoken."""

from signoff.processors.gate import stages
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.lifecycle import Event
from signoff.processors.gate.quorum import unexpired_approvals
from signoff.schemas.envelope import Envelope, Wait
from signoff.schemas.messages import Shown

LOOK_AGAIN_MS = 60_000  # at a window that nobody shows; a console's word moves the deadline at once
_GAP_WORTH_RECORDING_MS = 2000


def on_shown(batch: Batch, envelope: Envelope, shown: Shown) -> None:
    window = envelope.window
    if envelope.waiting_for is not Wait.VETO or window is None or shown.digest != envelope.digest:
        return
    since, until = max(shown.since, window.counted_until), min(shown.until, window.gives_up_at)
    if until <= since or not window.left_ms:
        return
    if (gap := since - window.counted_until) >= _GAP_WORTH_RECORDING_MS:
        batch.record_ignored_event(envelope, "veto_extended", stages.GATE, f"no console showed it for {gap // 1000} s")
    window.left_ms, window.counted_until = max(0, window.left_ms - (until - since)), until
    # Even a full window ends only by its deadline, which waits for every veto that was sent before it.
    envelope.expires_at = min(until + window.left_ms, window.gives_up_at)
    batch.keep(envelope)


def on_due(batch: Batch, envelope: Envelope) -> None:
    window = envelope.window
    if window and not window.left_ms:
        envelope.approvals = unexpired_approvals(envelope, batch.now)
        stages.clear(batch, envelope, Event.VETO_ELAPSED, stages.GATE, "nobody stopped it within the veto window")
    elif window and batch.now < window.gives_up_at:
        envelope.expires_at = min(batch.now + max(window.left_ms, LOOK_AGAIN_MS), window.gives_up_at)
        batch.keep(envelope)
    else:
        batch.move(envelope, Event.EXPIRED, stages.GATE, "no console showed it for the whole veto window")
