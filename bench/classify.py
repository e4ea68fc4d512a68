"""Classifications a second on one core, findings included, and how the time grows with a proposal's size."""

import argparse
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import job
from harness import expect, report

from signoff.processors.policy import Policy, load_policy
from signoff.schemas.proposal import MAX_PROPOSAL_BYTES, Proposal, parse_proposal

SIZE = job.PEERS_BYTES
PACKS = ["general", "email", "files", "crm", "code"]
TYPES = 200  # five rules each
PLAIN_QUOTE = "We have the go-ahead and would like to close in February."
PERSONAL_QUOTE = "Write to dana@buyer.example about the $9,000 that we agreed."
FILLERS = {
    "prose": "The customer asked again about the delivery date. ",
    "personal data": "Call +1 415 555 2671 or dana@buyer.example, card 4111 1111 1111 1111. ",
    "code": 'lines = "\\n".join(str(each) for each in rows if each.is_open)\n',
    "digits": "1234567890 ",
    "Chinese": "客户询问交货日期，电话13812345678。",
}
# An action's type and argument, and a piece of it that is repeated.
PROGRAMS = {
    "shell": ("shell.run", "command", "grep -rn 'to do' src | sort > /dev/null; "),
    "SQL": ("sql.run", "query", "select a, b from deals where stage = 'won'; "),
}


def thousand_rules(packs: Sequence[str] = ()) -> Policy:
    """Every proposal meets five rules: two on its amount, one on a finding, two on the fields that it changes."""
    rules = [
        {"id": f"{name}-{number}", "action": f"crm.object{number}.update"} | rule
        for number in range(TYPES)
        for name, rule in {
            "large": {"when": "args.amount > 10000", "level": "L3"},
            "negative": {"when": "args.amount < 0", "level": "forbidden"},
            "card": {"contains": ["card", "us_ssn"], "level": "L3"},
            "routine": {"fields": ["Stage", "CloseDate", "amount", "currency", "note"], "level": "L1"},
            "owner": {"fields": ["Owner"], "level": "L2"},
        }.items()
    ]
    return load_policy(json.dumps({"packs": list(packs), "rules": rules}), "benchmark")


def crm_update(number: int, quote: str = PLAIN_QUOTE, note: str = "") -> Proposal:
    document = {
        "type": f"crm.object{number % TYPES}.update",
        "agent": "sales-agent",
        "idempotency_key": f"call-{number:08d}:stage",
        "target": {"system": "crm", "object": "Opportunity", "id": f"opp-{number:08d}"},
        "args": {"amount": 50_000 if number % 10 == 0 else 900, "currency": "EUR", "note": note},
        "diff": {
            "Stage": {"from": "Qualify", "to": "Negotiate"},
            "CloseDate": {"from": "2026-03-31", "to": "2026-02-28"},
        },
        "evidence": {"source": f"call-{number:08d}", "quote": quote},
        "task": {"id": f"task-{number:08d}", "goal": "Keep the pipeline current", "requested_by": "clerk"},
        "expected_result": "",
    }
    missing = max(0, SIZE - len(_compact(document)))
    return parse_proposal(_compact(document | {"expected_result": (FILLERS["prose"] * 4)[:missing]}))


def program(action_type: str, name: str, text: str) -> Proposal:
    return parse_proposal(_compact({"type": action_type, "args": {name: text}}))


def _compact(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def microseconds_each(classify: Callable[[Proposal], object], proposals: Sequence[Proposal], repeats: int) -> float:
    """In processor time, so that a neighbour on the same core does not count."""
    timings = []
    for _ in range(repeats):
        start = time.process_time()
        for proposal in proposals:
            classify(proposal)
        timings.append((time.process_time() - start) / len(proposals) * 1e6)
    return statistics.median(timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proposals", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--calls", type=Path, help="JSON Lines of real tool calls, to be timed too")
    options = parser.parse_args()
    policy, with_packs = thousand_rules(), thousand_rules(PACKS)

    def rate(label, chosen, proposals):
        levels = Counter(chosen.classify(proposal).level.value for proposal in proposals)
        each = microseconds_each(chosen.classify, proposals, options.repeats)
        report("classify", input=label, rules=len(chosen.rules), per_s=round(1e6 / each), levels=levels)
        return levels

    def growth(label, chosen, make, piece):
        costs = {}
        for size in (4096, 16_384, 65_536, MAX_PROPOSAL_BYTES):
            proposal = make(piece * ((size - SIZE) // len(_compact(piece)[1:-1])))
            each = microseconds_each(chosen.classify, [proposal], options.repeats)
            costs[size // 1024] = round(each * 1024 / size, 1)
        report("classify by size", input=label, us_per_kib_by_kib=costs)

    for label, chosen, quote in (
        ("ordinary evidence", policy, PLAIN_QUOTE),
        ("and every pack", with_packs, PLAIN_QUOTE),
        ("personal data in the evidence", policy, PERSONAL_QUOTE),
    ):
        levels = rate(label, chosen, [crm_update(number, quote) for number in range(options.proposals)])
        expect("large amounts at L3", levels["L3"], len(range(0, options.proposals, 10)))
    if options.calls:
        calls = job.encoded("", options.proposals, job.real_calls(options.calls))
        rate("calls", with_packs, [parse_proposal(value) for _, value in calls])
    for label, filler in FILLERS.items():
        growth(label, policy, lambda note: crm_update(1, note=note), filler)
    for label, (action_type, name, piece) in PROGRAMS.items():
        growth(label, with_packs, partial(program, action_type, name), piece)


if __name__ == "__main__":
    main()
