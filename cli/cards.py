"""An action as a person reads it in a terminal."""

import json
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
    "observed": "cyan",
}
_SHOWN_ELSEWHERE = {"agent", "diff"}


def say_outcome(outcome: Json) -> None:
    state = f"waiting for {outcome['waiting_for']}" if outcome["waiting_for"] else outcome["status"]
    state += " (replayed)" if outcome.get("replayed") else ""
    styled = click.style(f"{state:<17}", fg=_COLOURS.get(outcome["status"], "red"))
    click.echo(f"{outcome['id']}  {styled}  {outcome['risk_level']}  {visible(outcome['reason'])}")
    if outcome["safe_alternative"]:
        say(f"  instead: {outcome['safe_alternative']}")


def say_card(envelope: Json, *, history: bool = True) -> None:
    """Everything that the digest covers is shown, and nothing is cut."""
    from signoff.processors.cards.changes import changes_in
    from signoff.processors.cards.headline import deed_of, erased_deed, headline
    from signoff.processors.editing import leaves
    from signoff.processors.findings.masking import masked

    proposal, risk, review = envelope["proposal"], envelope["risk"] or {}, envelope["review"]
    if any(finding["kind"] == "secret" for finding in envelope["findings"]):
        proposal = masked(proposal)
    agent = envelope["agent"] + ("" if envelope["verified"] else " (unverified)")
    deed = erased_deed(envelope["type"]) if envelope["erased"] else deed_of(proposal, risk.get("recipients", 0))
    say(headline(agent, deed, envelope["status"]), bold=True)
    say_outcome(envelope)
    for change in changes_in(proposal.get("diff", {}), masked(envelope["observed"] or {})):
        _say_change(change)
    for name, value in proposal.items():
        if name not in _SHOWN_ELSEWHERE:
            say(*(f"  {path}: {_text(leaf)}" for path, leaf in leaves(name, value)))
    edits = (f"{edit['field']} from {edit['before']} to {edit['after']} by {edit['by']}" for edit in envelope["edits"])
    ending = {"human": ", then it expires", "veto": ", then it runs unless it is rejected"}.get(
        envelope["waiting_for"], ""
    )
    details = {
        "impact": envelope["waiting_for"] and ("reversible" if risk.get("undoable") else "IRREVERSIBLE"),
        "rules": ", ".join(envelope["rules"]),
        "findings": ", ".join(
            f"{each['kind']} in {each['path']}".removesuffix(" in ") for each in envelope["findings"]
        ),
        "needs": envelope["waiting_for"] and (" and ".join(envelope["terms"]["approvers"]) or "nobody may approve"),
        "approved by": _approvals(envelope),
        "edited": ", ".join(edits),
        "AI advice": review and f"{review['decision']} ({review['risk_level']}): {review['reason']}",
        "deadline": envelope["expires_at"] and envelope["expires_at"] + ending,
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


def _say_change(change: Json) -> None:
    say(f"  {change['mark']} {change['field']}")
    if change["old"]:
        _say_side("-", change["old"], "red", "  (verified)" if change["verified"] else "  (reported by agent)")
    _say_side("+", change["new"], "green")


def _say_side(sign: str, pieces: list[tuple[str, bool]], colour: str, source: str = "") -> None:
    words = "".join(click.style(visible(text), fg=colour, reverse=differs) for text, differs in pieces)
    click.echo(f"    {click.style(sign, fg=colour)} {words}{source}")


def _approvals(envelope: Json) -> str:
    given = ", ".join(f"{approval['approver']} as {approval['role']}" for approval in envelope["approvals"])
    count = f" ({len(envelope['approvals'])} of {len(envelope['terms']['approvers'])})"
    return given + count if given and envelope["waiting_for"] else given


def _how_to_undo(envelope: Json) -> str | None:
    if undo := envelope["undo"]:
        return f"{undo['status']}, asked by {undo['requested_by']}. {undo['reason']}"
    if envelope["status"] != "executed":
        return None
    if not envelope["inverse"]:
        return "not possible: its content was erased" if envelope["erased"] else "irreversible"
    caveat = " (the old values are the agent's word)" if envelope["inverse"]["source"] == "agent" else ""
    return f"signoff undo {envelope['id']}{caveat}"


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
