"""What the benchmarks propose: CRM writes, one in ten of which needs an approval."""

import itertools
import json
import random
import string
from functools import cache

import msgspec

AGENT = "sales-agent"
FLEET = [AGENT, *(f"{team}-agent-{number}" for team in ("renewals", "support", "billing") for number in range(8))]
PEERS_BYTES, LARGE_BYTES = 594, 100_000
_WORDS = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=6)) for seed in range(5000)]

POLICY = """
rules:
  - {id: routine-update, action: "crm.*", level: L1}
  - {id: large-update, action: "crm.*", when: args.amount > 10000, level: L3}
"""

_TYPES = ["crm.update"] * 4 + ["crm.update_contact", "crm.create_task", "crm.log_call", "crm.add_note"]
_VALUES = {
    "stage": ["prospecting", "qualification", "proposal", "negotiation", "closed won"],
    "close_date": [f"2026-{month:02d}-{day:02d}" for month in range(1, 13) for day in (7, 15, 28)],
    "priority": ["low", "normal", "high"],
    "region": ["north", "south", "east", "west"],
}
_PHRASES = [
    ["Finance", "Their buyer", "The legal team", "Our contact", "The board", "Procurement", "Their new director"],
    ["has agreed to", "asked about", "wants to delay", "is still reading", "has signed", "turned down"],
    ["the renewal", "the second offer", "the pilot", "a larger order", "the support plan", "the new terms"],
    ["this morning.", "last week.", "after the demo.", "in the call on Tuesday.", "before the holidays."],
]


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


def traffic(phase, number):
    """Varies the agent, type, fields, wording, labels and size, so that no cache makes it look cheap."""
    pick = random.Random(f"{phase}-{number}")

    def sentences(count):
        return " ".join(pick.choice(phrases) for _ in range(count) for phrases in _PHRASES)

    agent, fields = pick.choice(FLEET), pick.sample(sorted(_VALUES), pick.randint(1, 3))
    amount = pick.randint(10_001, 90_000) if number % 10 == 0 else pick.randint(10, 9000)
    return proposal(phase, number) | {
        "type": pick.choice(_TYPES),
        "agent": agent,
        "idempotency_key": f"{agent}:{phase}-{number:08d}",
        "args": {"amount": amount, "currency": pick.choice(["EUR", "USD", "GBP"])},
        "diff": {field: dict(zip(("from", "to"), pick.sample(_VALUES[field], 2), strict=True)) for field in fields},
        "evidence": [
            {"source": f"email msg-{pick.getrandbits(24):06x}", "quote": sentences(pick.choice([1, 1, 1, 2, 2, 5]))}
            for _ in range(pick.choice([1, 1, 1, 1, 2, 3]))
        ],
        "expected_result": f"The record shows the new {' and '.join(fields)}. {sentences(1)}",
        "labels": {
            "replica": str(pick.randrange(40)),
            "prompt": f"v{pick.randrange(40, 44)}",
            "run": f"r{number // 5}",
        },
    }


def endless_traffic(phase, shapes=20_000):
    """Keys and values, for far less CPU than `traffic`. Its wording comes round again; ids and labels never do."""

    def renumbered(number, shape):
        key = f"{shape['agent']}:{phase}-{number:08d}"
        sources = (f"email msg-{number:06x}{place}" for place in itertools.count())
        fresh = {
            "idempotency_key": key,
            "target": shape["target"] | {"id": f"opp-{number:08d}"},
            "evidence": [each | {"source": next(sources)} for each in shape["evidence"]],
            "labels": shape["labels"] | {"run": f"r{number // 5}"},
        }
        return key.encode(), msgspec.json.encode(shape | fresh)

    return map(renumbered, itertools.count(), itertools.cycle([traffic(phase, number) for number in range(shapes)]))


def agent_of(key):
    """The agent that signs the proposal with this idempotency key."""
    return key.decode().rpartition(":")[0] or AGENT


def large(phase, number):
    """With 100 KB of arguments, in words that do not repeat from one proposal to the next."""
    words = random.Random(number).choices(_WORDS, k=LARGE_BYTES // 7)
    small = proposal(phase, number)
    return small | {"args": small["args"] | {"notes": " ".join(words)}}


@cache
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


_MADE = {}


def kept(phase, count, make, encode=as_json):
    """As `encoded`, but each is made only once, however many runs of a sitting send it."""
    made = _MADE.setdefault((phase, make, encode), [])
    made += encoded(phase, count - len(made), make, encode, first=len(made))
    return made[:count]


if any(sum(len(value) for _, value in encoded("full", 100, make)) < 100 * PEERS_BYTES for make in (proposal, traffic)):
    raise SystemExit(f"the average proposal is smaller than the peers' {PEERS_BYTES} bytes")
