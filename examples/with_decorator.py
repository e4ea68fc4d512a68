"""Any function behind the gate. The set-up is in README.md."""

from uuid import uuid4

from signoff import NotExecuted, gated

ORDER = uuid4().hex[:6]


@gated("example.refund", idempotency_key=lambda _, args: f"refund:{args['order']}", wait_for_people=3600)
def refund(order: str, amount: float) -> None:
    """The executor makes the refund, so there is nothing to do here."""


@gated("example.wire")
def wire(payee: str, amount: float) -> None: ...


try:
    wire("a supplier", 9000)
except NotExecuted as refusal:
    print(refusal)

print("Waiting for a person: see `signoff pending --as me`", flush=True)
refund(ORDER, 840)
print("Refunded: Done.")
