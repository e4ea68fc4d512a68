"""The demo's story. It checks each thing that it claims against the targets."""

from typing import Any

from signoff import Outcome, derive_key, protocol
from signoff.cli.cards import say_card, say_outcome
from signoff.cli.demo.stage import staged
from signoff.cli.output import say
from signoff.schemas.errors import UserError

OPPORTUNITY = {"system": "crm", "object": "Opportunity", "id": "opp-88"}


async def tell() -> None:
    async with staged() as stage:
        backend, agent, approver = stage.backend, stage.clients["sales-agent"], stage.clients["sales-lead"]
        _scene("1. Routine actions run at once.")
        source = {"Source": {"from": "Web", "to": "Trade fair"}}
        _show(await agent.propose("crm.opportunity.update", target=OPPORTUNITY, diff=source), "executed")
        refund: dict[str, Any] = {"args": {"order": "1182", "amount": 40}, "idempotency_key": "ticket-7:refund"}
        _show(await agent.propose("shop.refund", **refund), "executed")

        _scene("2. A forbidden one is blocked, and the agent is told what to do instead.")
        _show(await agent.propose("payments.wire", args={"payee": "a supplier", "amount": 9000}), "blocked")

        _scene("3. A risky one waits for a person, who sees a diff and its evidence.")
        risky = await agent.propose(
            "crm.opportunity.update",
            target=OPPORTUNITY,
            diff={"Stage": {"from": "Qualify", "to": "Negotiate"}},
            evidence={"source": "call-310", "quote": "send over the terms"},
            idempotency_key=derive_key("call-310", "opp-88", "Stage"),
        )
        say_card(await approver.get(risky.id), history=False)
        _expect("The CRM's stage", backend.opportunities["opp-88"]["Stage"], "Qualify")

        _scene("4. The sales lead approves that digest, and the executor writes it.")
        vote = protocol.encode({"decision": "approve", "digest": risky.digest, "reason": "Matches the call."})
        await approver.run(protocol.call("POST", protocol.action_path(risky.id, "decision"), vote))
        _show(await agent.wait(risky.id, timeout=20), "executed")
        _expect("The CRM's stage", backend.opportunities["opp-88"]["Stage"], "Negotiate")

        _scene("5. The agent restarts and proposes its refund again. It gets the stored result.")
        _show(await agent.propose("shop.refund", **refund), "executed")
        _expect("Refunds paid by the shop", len(backend.refunds), 1)

        _scene("6. One envelope on the audit topic says who approved, on what basis, and how to undo it.")
        say_card(await approver.get(risky.id))
    say("", "To try the inbox: `signoff demo --serve`. To run your own: `signoff init`, then `signoff dev`.")


def _scene(title: str) -> None:
    say("", title, bold=True, fg="cyan")


def _show(outcome: Outcome, expected_status: str) -> None:
    say_outcome(vars(outcome))
    if outcome.status != expected_status:
        raise UserError(f"the demo expected {expected_status}, but {outcome}")


def _expect(what: str, found: object, expected: object) -> None:
    say(f"{what}: {found}")
    if found != expected:
        raise UserError(f"the demo expected {expected}")
