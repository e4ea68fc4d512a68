"""The job that every gate is timed on: CRM updates, one in ten of which needs an approval."""

import json
import random
import string

AGENT = "sales-agent"
PEERS_BYTES, LARGE_BYTES = 594, 100_000
_WORDS = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=6)) for seed in range(5000)]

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


def large(phase, number):
    """With 100 KB of arguments, in words that do not repeat from one proposal to the next."""
    words = random.Random(number).choices(_WORDS, k=LARGE_BYTES // 7)
    small = proposal(phase, number)
    return small | {"args": small["args"] | {"notes": " ".join(words)}}


def real_calls(path):
    """Makes proposals of the lines of a file that each have `tool`, `args` and `task`."""
    calls = [json.loads(line) for line in path.read_text().splitlines()]

    def make(phase, number):
        call = calls[number % len(calls)]
        names = {"type": call["tool"], "agent": AGENT, "idempotency_key": f"{phase}-{number:08d}"}
        return names | {"args": call["args"], "task": {"goal": call["task"]}}

    return make


def as_json(document):
    return json.dumps(document, separators=(",", ":")).encode()


def encoded(phase, count, make=proposal, encode=as_json, first=0):
    """Each proposal's key and value."""
    documents = (make(phase, number) for number in range(first, first + count))
    return [(each["idempotency_key"].encode(), encode(each)) for each in documents]


if len(as_json(proposal("full", 1))) < PEERS_BYTES:
    raise SystemExit(f"a proposal is smaller than the peers' {PEERS_BYTES} bytes")
