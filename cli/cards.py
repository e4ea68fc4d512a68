"""An action as a person reads it in a terminal."""

import json
from collections.abc import Iterator
from typing import Any

import click

from signoff.cli.output import say
from signoff.schemas.visible import visible

Json = dict[str, Any]

_COLOURS = {
    "executed": "green",
    "pending_approval": "yellow",
    "approved": "cyan",
    "in_doubt": "magenta",
    "undone": "blue",
}
_SHOWN_ELSEWHERE = {"type", "agent", "diff"}


def say_outcome(outcome: Json) -> None:
    state = f"waiting for {outcome['waiting_for']}" if outcome["waiting_for"] else outcome["status"]
    state += " (replayed)" if outcome.get("replayed") else ""
    styled = click.style(f"{state:<17}", fg=_COLOURS.get(outcome["status"], "red"))
    click.echo(f"{outcome['id']}  {styled}  {outcome['risk_level']}  {visible(outcome['reason'])}")
    if outcome["safe_alternative"]:
        say(f"  instead: {outcome['safe_alternative']}")


def say_card(envelope: Json, *, history: bool = True) -> None:
    """Everything that the digest covers is shown, and nothing is cut."""
    proposal = envelope["proposal"]
    say(f"{envelope['agent']}{'' if envelope['verified'] else ' (unverified)'}: {envelope['type']}", bold=True)
    say_outcome(envelope)
    for name, change in proposal.get("diff", {}).items():
        _say_change(name, change, envelope["observed"] or {})
    for name, value in proposal.items():
        if name not in _SHOWN_ELSEWHERE:
            say(*(f"  {path}: {text}" for path, text in _leaves(name, value)))
    approvals = (f"{approval['approver']} as {approval['role']}" for approval in envelope["approvals"])
    details = {
        "rules": ", ".join(envelope["rules"]),
        "findings": ", ".join(f"{finding['kind']} in {finding['path']}" for finding in envelope["findings"]),
        "needs": envelope["waiting_for"] and (" and ".join(envelope["terms"]["approvers"]) or "nobody may approve"),
        "approved by": ", ".join(approvals),
        "deadline": envelope["expires_at"],
        "result": envelope["result"] is not None and _text(envelope["result"]),
        "undo": _how_to_undo(envelope),
        "digest": envelope["digest"],
    }
    say(*(f"{label + ':':<13}{text}" for label, text in details.items() if text))
    if history:
        say(
            *(f"  {e['at']}  {e['event']:<18} {e['actor']}  {e['reason']}".rstrip() for e in envelope["history"]),
            dim=True,
        )
        if envelope["unlisted_events"]:
            say(f"  and {envelope['unlisted_events']} more events", dim=True)


def _say_change(name: str, change: Json, observed: Json) -> None:
    say(f"  ~ {name}")
    if name in observed:
        say(f"    - {_text(observed[name])}  (verified)", fg="red")
    elif "from" in change:
        say(f"    - {_text(change['from'])}  (reported by agent)", fg="red")
    say(f"    + {_text(change['to'])}", fg="green")


def _how_to_undo(envelope: Json) -> str | None:
    if undo := envelope["undo"]:
        return f"{undo['status']}, asked by {undo['requested_by']}. {undo['reason']}"
    if envelope["status"] != "executed":
        return None
    if not envelope["inverse"]:
        return "irreversible"
    caveat = " (the old values are the agent's word)" if envelope["inverse"]["source"] == "agent" else ""
    return f"signoff undo {envelope['id']}{caveat}"


def _leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, child in value.items():
            yield from _leaves(f"{path}.{name}", child)
    else:
        yield path, _text(value)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
