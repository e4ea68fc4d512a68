"""The job that every gate is timed on: CRM updates, one in ten of which needs an approval."""

import json

AGENT = "sales-agent"
SMALLEST_BYTES = 594

POLICY = """
rules:
  - {id: routine-update, action: crm.update, level: L1}
  - {id: large-update, action: crm.update, when: args.amount > 10000, level: L3}
"""


def proposal(phase, number):
    return {
        "type": "crm.update",
        "agent": AGENT,
        "idempotency_key": f"{phase}-{number:08d}",
        "target": {"system": "crm", "object": "opportunity", "id": f"opp-{number:08d}"},
        "args": {"amount": 50_000 if number % 10 == 0 else 900, "currency": "EUR"},
        "diff": {
            "stage": {"from": "qualification", "to": "negotiation"},
            "close_date": {"from": "2026-03-31", "to": "2026-02-28"},
        },
        "evidence": [
            {
                "source": f"email msg-{number:08d}",
                "quote": "Finance has released the money, so let us aim to finish in February.",
            }
        ],
        "expected_result": "The opportunity shows the new stage and the earlier date that the customer gave.",
        "data_used": "The customer's last two emails.",
        "labels": {"replica": "7", "prompt": "v42"},
    }


def encoded(phase, count):
    """Each proposal's key and JSON."""
    documents = (proposal(phase, number) for number in range(count))
    pairs = [(each["idempotency_key"].encode(), json.dumps(each, separators=(",", ":")).encode()) for each in documents]
    if min(len(value) for _, value in pairs) < SMALLEST_BYTES:
        raise SystemExit(f"a proposal is smaller than the peers' {SMALLEST_BYTES} bytes")
    return pairs
