"""The demo's story. It checks each thing that it claims against the targets."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from signoff import AsyncClient, Outcome, derive_key, exchanges
from signoff.cli.cards import say_card, say_outcome
from signoff.cli.demo.backend import Backend
from signoff.cli.output import say
from signoff.cli.serve import ROLES
from signoff.cli.wiring import started
from signoff.schemas.errors import UserError
from signoff.schemas.signing import new_key
from signoff.streams.config import Address, Config
from signoff.streams.serving import serving

OPPORTUNITY = {"system": "crm", "object": "Opportunity", "id": "opp-88"}


async def tell() -> None:
    say("Starting Apache Kafka, the gate, the executor, a CRM and a shop...", dim=True)
    async with _stage() as (backend, agent, approver):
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
        vote = exchanges.encode({"decision": "approve", "digest": risky.digest, "reason": "Matches the call."})
        await approver.run(exchanges.call("POST", exchanges.action_path(risky.id, "decision"), vote))
        _show(await agent.wait(risky.id, timeout=20), "executed")
        _expect("The CRM's stage", backend.opportunities["opp-88"]["Stage"], "Negotiate")

        _scene("5. The agent restarts and proposes its refund again. It gets the stored result.")
        _show(await agent.propose("shop.refund", **refund), "executed")
        _expect("Refunds paid by the shop", len(backend.refunds), 1)

        _scene("6. One envelope on the audit topic says who approved, on what basis, and how to undo it.")
        say_card(await approver.get(risky.id))
    say("", "To run your own: `signoff init`, then `signoff dev`.")


@asynccontextmanager
async def _stage() -> AsyncIterator[tuple[Backend, AsyncClient, AsyncClient]]:
    backend, agent_key, token = Backend(), new_key(), new_key()
    with tempfile.TemporaryDirectory(prefix="signoff-demo-") as directory:
        async with serving(backend.app(), Address("127.0.0.1", 0), "the demo") as address:
            policy = Path(directory) / "policy.yaml"
            await asyncio.to_thread(policy.write_bytes, (files("signoff.cli.demo") / "policy.yaml").read_bytes())
            http = {"kind": "http", "headers": {"Authorization": f"Bearer {backend.token}"}}
            record = f"http://{address}/crm/{{target.id}}"
            crm = {"method": "PATCH", "url": record, "body": "{changes}", "read_url": record, "undo": "reverse_diff"}
            settings = {
                "data_dir": directory,
                "policy": policy,
                "kafka": {"partitions": 2},
                "console": {"listen": "127.0.0.1:0"},
                "metrics": {"listen": "127.0.0.1:0"},
                "agents": {"sales-agent": {"key": agent_key}},
                "people": {"sales-lead": {"token": token, "roles": ["approver"]}},
                "connectors": {
                    "crm": http | crm | {"actions": ["crm.*"]},
                    "shop": http | {"actions": ["shop.*"], "url": f"http://{address}/shop"},
                },
            }
            async with started(Config.model_validate(settings), ROLES, dev=True) as process:
                await process.until_ready()
                url = f"http://{process.console}"
                async with AsyncClient(url, agent_key) as agent, AsyncClient(url, token) as approver:
                    yield backend, agent, approver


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
