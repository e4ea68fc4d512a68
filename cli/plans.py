"""`signoff propose --plan`: see every step's level, confirm those that need a person, and then run them in order."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import click

from signoff import Refused, protocol
from signoff.cli.api import Api, Json
from signoff.cli.cards import say_outcome, say_values
from signoff.cli.files import read_proposals
from signoff.cli.output import say, say_json
from signoff.protocol import action_path
from signoff.schemas.errors import UserError

_WENT_WELL = ("executed", "observed")


@dataclass
class Step:
    number: int
    proposal: bytes
    preview: Json  # with only `error` if it is no valid proposal
    confirmed: bool = False

    @property
    def can_run(self) -> bool:
        return "error" not in self.preview and not self.preview["blocked"]

    @property
    def key(self) -> object:
        return json.loads(self.proposal).get("idempotency_key")

    def would_join(self, earlier: "Step") -> bool:
        """Whether the gate would take it for a retry, and answer with the earlier step's result."""
        if not (self.can_run and earlier.can_run and self.preview["digest"] == earlier.preview["digest"]):
            return False
        return self.key == earlier.key and (self.key is not None or self.preview["risk_level"] != "L0")


def approver(url: str, name: str | None, config_path: Path) -> Api:
    token = os.environ.get("SIGNOFF_APPROVER_TOKEN")
    if name:
        from signoff.cli.partial_config import PartialConfig

        token = PartialConfig(config_path).secret_of(name)
    if not token:
        raise UserError("a person confirms a plan: pass --confirm-as with their name, or set SIGNOFF_APPROVER_TOKEN")
    return Api(url, token, patience=3)


@dataclass
class Plan:
    agent: Api
    person: Api
    wait: float
    keep_going: bool
    as_json: bool

    def carry_out(self, file: Path, dry_run: bool) -> bool:
        """Whether every step ran, or in a dry run could."""
        steps = self._preview(file)
        for step in steps:
            say_json({"step": step.number} | step.preview) if dry_run and self.as_json else self._say_level(step)
        ready = [step for step in steps if step.can_run]
        if dry_run:
            return ready == steps
        if str(file) == "-" and any(step.preview["risk_level"] == "L3" for step in ready):
            raise UserError("a step needs your answer, which is read from standard input; save the plan in a file")
        if ready == steps or self.keep_going:
            ready = self._confirmed(ready)
        if ready != steps and not self.keep_going:
            say("", "Nothing ran. Change the plan, or pass --keep-going to run the other steps.", err=True)
            return False
        say("", err=self.as_json)
        went_well = ready == steps
        for step in ready:
            if not self._run(step):
                went_well = False
                if not self.keep_going and step is not ready[-1]:
                    say(f"Step {step.number} has not run, so the steps after it were not proposed.", err=True)
                    break
        return went_well

    def _preview(self, file: Path) -> list[Step]:
        name, steps = self.agent.read("/v1/agent")["name"], list[Step]()
        for number, (line, proposal) in enumerate(read_proposals(file), 1):
            try:
                preview = self.person.run(protocol.call("POST", "/v1/preview", proposal, agent=name))
            except Refused as error:
                if error.status not in (413, 422):
                    raise
                preview = {"error": f"{file}:{line}: {error}"}
            step = Step(number, proposal, preview)
            if twin := next((earlier for earlier in steps if step.would_join(earlier)), None):
                why = f"it repeats step {twin.number}, so it would not run; give each an idempotency_key of its own"
                step.preview = {"error": f"{file}:{line}: {why}"}
            steps.append(step)
        return steps

    def _say_level(self, step: Step) -> None:
        preview, colour = step.preview, None if step.can_run else "red"
        if "error" in preview:
            say(f"{step.number:>3}. {'invalid':<9}  {preview['error']}", err=self.as_json, fg=colour)
            return
        line = f"{step.number:>3}. {preview['risk_level']:<9}  {preview['proposal']['type']}  {preview['reason']}"
        say(line, err=self.as_json, fg=colour)
        if preview["safe_alternative"]:
            say(f"{'':16}instead: {preview['safe_alternative']}", err=self.as_json)

    def _confirmed(self, steps: list[Step]) -> list[Step]:
        kept = []
        for step in steps:
            if step.preview["risk_level"] == "L3":
                step.confirmed = self._ask(step.number, step.preview)
            if step.confirmed or step.preview["risk_level"] != "L3":
                kept.append(step)
            elif not self.keep_going:
                break
        return kept

    def _ask(self, number: int, action: Json) -> bool:
        """Everything that the digest covers is shown, and nothing is cut."""
        say("", f"Step {number} needs you: {action['reason']}", err=True, bold=True)
        say_values(action["proposal"], err=True)
        return click.confirm(f"Approve step {number}?", err=True)

    def _run(self, step: Step) -> bool:
        try:
            outcome = self.agent.run(protocol.propose(step.proposal, self.wait, patience=3))
            if outcome["waiting_for"] in ("human", "veto"):
                outcome = self._decide(step, outcome)
        except Refused as error:
            say(f"signoff: step {step.number}: {error}", err=True)
            if self.as_json:
                say_json({"step": step.number, "error": str(error)})
            return False
        say_outcome({"step": step.number} | outcome, self.as_json)
        return outcome["status"] in _WENT_WELL

    def _decide(self, step: Step, outcome: Json) -> Json:
        """A confirmation holds for the content and the reason that were shown. Anything else is asked now."""
        seen, approves = step.preview, step.confirmed
        if not approves or any(outcome[name] != seen[name] for name in ("digest", "reason")):
            seen = self.person.read(action_path(outcome["id"]))
            approves = self._ask(step.number, seen)
        vote = {"decision": "approve" if approves else "reject", "digest": seen["digest"]}
        outcome = self.person.post(action_path(outcome["id"], "decision"), None, **vote)
        if outcome["status"] in ("approved", "pending_approval"):
            path = action_path(outcome["id"], "outcome")
            return self.agent.read(path, wait=self.wait)
        return outcome
