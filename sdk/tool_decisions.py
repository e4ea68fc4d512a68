"""What an adapter does with one tool call, and the exchange with the gate that decides it."""

import json
import re
import time
from dataclasses import dataclass, replace
from typing import Any

from signoff import protocol
from signoff.errors import Conflict, OverQuota, Refused
from signoff.outcome import Outcome
from signoff.protocol import Exchange, action_path, encode

_HALTED = 423
_HOLDER = re.compile(r"already holds other content, as (\w+);")
_ABOUT_THE_CALL = (409, 413, 422, 429)  # any other refusal is about the set-up, which no model can mend


@dataclass(frozen=True)
class Run:
    """Run the agent's own tool with exactly these arguments. With no permit, the call is not gated or only observed."""

    args: dict[str, Any]
    permit: Outcome | None = None

    @property
    def note(self) -> str:
        return _edits_note(self.permit) if self.permit else ""


@dataclass(frozen=True)
class Done:
    """It has run, in the executor or in an earlier attempt."""

    outcome: Outcome

    @property
    def note(self) -> str:
        return _edits_note(self.outcome)

    def __str__(self) -> str:
        result = self.outcome.result
        text = "Done." if result is None else result if isinstance(result, str) else _json(result)
        return f"{text}\n{self.note}" if self.note else text


@dataclass(frozen=True)
class Pending:
    outcome: Outcome

    @property
    def state(self) -> str:
        """Without the safer alternative: a model that took it while this one is open would do both."""
        return _sentence(replace(self.outcome, safe_alternative=None))

    def __str__(self) -> str:
        return f"Not finished. {self.state} It stays open, so do not repeat it or work around it."


@dataclass(frozen=True)
class Declined:
    """It will not run. There is no outcome if the gate did not take the proposal at all."""

    why: Outcome | Refused

    def __str__(self) -> str:
        if isinstance(self.why, OverQuota):
            return f"Not run. The approval gate refused it for now: {self.why}. Do not work around it; tell the person."
        if isinstance(self.why, Refused):
            return f"Not run. The approval gate did not accept this call: {self.why}"
        if self.why.status == "in_doubt":
            return f"It may have run. {_sentence(self.why)} A person will check, so do not repeat it."
        if self.why.status == "observed":
            return f"Not run again. This call was already made, as {self.why.id}, while the gate only observed."
        verdict = "Reversed" if self.why.status == "undone" else "Not run"
        return f"{verdict}. {_sentence(self.why)} Do not try to get the same effect another way."


Ruling = Run | Done | Pending | Declined


@dataclass(frozen=True)
class Waits:
    """Seconds."""

    machines: float
    people: float
    patience: float


def look(proposal: dict[str, Any], waits: Waits, *, any_task: bool = False) -> Exchange[Outcome | Refused]:
    """Propose, and wait for the agent's turn. It claims nothing, so it can be repeated freely.

    With `any_task`, the action that holds the key is this call even if it has another `task.id`, or none.
    """
    started = time.monotonic()
    try:
        outcome = Outcome.from_json((yield from protocol.propose(encode(proposal), waits.machines, waits.patience)))
    except Refused as refusal:
        if refusal.status not in _ABOUT_THE_CALL:
            raise
        repeat = (yield from _in_its_first_task(proposal, refusal, waits.patience)) if any_task else None
        return (yield from look(repeat, waits)) if repeat else refusal
    with_people = outcome.waiting_for in ("human", "veto")
    if outcome.settled or (with_people and not waits.people):
        return outcome
    seconds = waits.people if with_people else max(waits.machines, waits.people)
    return (yield from protocol.ready(outcome.id, max(0, started + seconds - time.monotonic()), waits.patience))


def _in_its_first_task(proposal: dict[str, Any], refusal: Refused, patience: float) -> Exchange[dict[str, Any] | None]:
    """After a key conflict: the proposal with the task id of the action that holds the key, if that is another."""
    holder = isinstance(refusal, Conflict) and _HOLDER.search(refusal.detail)
    if not holder:
        return None
    try:
        first = yield from protocol.call("GET", action_path(holder[1]), patience=patience)
    except Refused:
        return None
    task, first_id = dict(proposal["task"] or {}), first["proposal"].get("task", {}).get("id")
    if task.pop("id", None) == first_id:
        return None
    return proposal | {"task": (task if first_id is None else task | {"id": first_id}) or None}


def rule(
    proposal: dict[str, Any], waits: Waits, seen: Outcome | Refused | None = None, *, any_task: bool = False
) -> Exchange[Ruling]:
    """`seen` is what `look` has just answered, if it was asked."""
    give_up_at = time.monotonic() + max(waits.machines, waits.people)
    outcome = seen or (yield from look(proposal, waits, any_task=any_task))
    if isinstance(outcome, Refused):
        return Declined(outcome)
    while outcome.claimable:
        try:
            claim = encode({"digest": outcome.digest})
            envelope = yield from protocol.call("POST", action_path(outcome.id, "claim"), claim)
            return Run(envelope["proposal"].get("args", {}), Outcome.from_json(envelope))
        except Refused as refusal:  # another attempt took it, it has ended, or it is halted
            if not isinstance(refusal, Conflict) and refusal.status != _HALTED:
                raise
            if time.monotonic() >= give_up_at:
                break
            yield 1 if refusal.status == _HALTED else 0.1
        outcome = yield from protocol.ready(outcome.id, max(0, give_up_at - time.monotonic()), waits.patience)
    if outcome.status != "observed":
        return told_by(outcome)
    # An action stays `observed` for ever, and a repeat of it must not outlive observe mode.
    if outcome.replayed and not (yield from protocol.call("GET", "/v1/agent", patience=waits.patience))["observe"]:
        return Declined(outcome)
    return Run(proposal["args"])


def told_by(outcome: Outcome) -> Done | Pending | Declined:
    if not outcome.settled:
        return Pending(outcome)
    return Done(outcome) if outcome.status == "executed" else Declined(outcome)


def _edits_note(outcome: Outcome) -> str:
    changes = "; ".join(f"{edit['field']} from {edit['before']} to {edit['after']}" for edit in outcome.edits)
    return changes and f"Before it ran, a person changed {changes}."


def _sentence(outcome: Outcome) -> str:
    return str(outcome).rstrip(".") + "."


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
