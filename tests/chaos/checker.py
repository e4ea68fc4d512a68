"""The verdict. It believes what the driver sent and what the targets saw; what signoff says is checked against that."""

import collections
from dataclasses import dataclass

import msgspec

from chaos import script

DO, UNDO = "do", "undo"


@dataclass(slots=True)
class Action:
    number: int
    story: script.Story
    revision: int = 1
    allowed: tuple = ()  # (phase, revision) for each effect that the policy or a person has allowed so far
    effects: tuple = ()  # (phase, time)
    id: str | None = None
    status: str | None = None  # the first settled one that signoff announced
    settled_at: float = 0

    def effect_times(self, phase):
        return [at for each, at in self.effects if each == phase]

    @property
    def undo_was_asked(self):
        return (UNDO, 1) in self.allowed


class Checker:
    def __init__(self):
        self.actions = []
        self.flaws = collections.defaultdict(list)
        self.doubts = []  # (target, when the doubt was announced)

    def saw_effect(self, effect):
        """Judged on arrival, so an approval that is sent later does not excuse it."""
        call = msgspec.json.decode(effect.body)
        action, revision = self.actions[call["args"]["number"]], call["args"]["revision"]
        phase = UNDO if call["diff"]["stage"]["to"] == "open" else DO
        if action.effect_times(phase):
            self.flaws["effects_twice"].append(action.number)
        sent = call["type"], call["target"], call["args"], call["diff"]
        if (
            (phase, revision) not in action.allowed
            or sent != script.call_for(action.number, action.story, revision, phase == UNDO)
            or effect.target != script.target_of(action.number)
        ):
            self.flaws["effects_without_approval"].append(action.number)
        action.effects += ((phase, effect.at),)

    def conclude(self, envelope_of):
        """`envelope_of` is None if the log could not be read."""
        for action in self.actions:
            if action.status is None:
                self.flaws["without_outcome"].append(action.number)
                continue
            self._compare(action, DO, action.status, action.story.ending)
            if envelope_of:
                self._compare_envelope(action, envelope_of(action.id))

    def _compare_envelope(self, action, envelope):
        undo = envelope.undo.status if envelope and envelope.undo else None
        expected = (
            "undone" if undo == "executed" else action.status,
            script.digest(action.number, action.story, action.revision),
        )
        if envelope is None or (envelope.status, envelope.digest) != expected:
            self.flaws["wrong_outcomes"].append(action.number)
        elif action.undo_was_asked and undo in (None, "approved"):
            self.flaws["without_outcome"].append(action.number)
        elif action.undo_was_asked:
            self._compare(action, UNDO, undo, "executed", envelope.history[-1].at)

    def _compare(self, action, phase, status, intended, audited_at=None):
        effects = action.effect_times(phase)
        if status == "in_doubt" and intended == "executed":
            announced_at = audited_at / 1000 if audited_at else action.settled_at
            self.doubts.append((script.target_of(action.number), announced_at))
        elif status != intended or bool(effects) != (status == "executed"):
            self.flaws["wrong_outcomes"].append(action.number)
