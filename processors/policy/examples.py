"""A policy's own `tests`."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from signoff.processors.policy.policy import Policy
from signoff.processors.policy.remembering import after_running
from signoff.processors.policy.teams import TeamPolicy
from signoff.schemas.memory import Memory
from signoff.schemas.policy import Example
from signoff.schemas.proposal import Proposal, parse_proposal
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Verdict


class Result(NamedTuple):
    name: str
    verdict: Verdict
    failure: str | None


def run_tests(policy: Policy, examples: Iterable[Example] | None = None) -> Iterator[Result]:
    """A team's tests expect the verdict of both policies, and may name its rules without the team."""
    if examples is None:
        examples = (policy.own if isinstance(policy, TeamPolicy) else policy).file.tests
    for index, example in enumerate(examples):
        proposal, memory = _parsed(example.proposal), Memory()
        for place, before in enumerate(map(_parsed, example.after)):
            memory = after_running(memory, policy.classify(before, memory=memory), f"after[{place}]")
        verdict = policy.classify(proposal, undoable=example.undoable, memory=memory)
        failure, matched = None, {*verdict.rules, *(rule.partition("/")[2] for rule in verdict.rules)}
        if verdict.level != example.expect:
            failure = f"expected {example.expect}, got {verdict.level}"
        elif absent := [rule for rule in example.rules if rule not in matched]:
            failure = f"expected a match of {', '.join(absent)}"
        elif example.marks is not None and set(example.marks) != set(verdict.marks):
            failure = f"expected the marks [{', '.join(example.marks)}], got [{', '.join(verdict.marks)}]"
        elif example.grantable not in (None, verdict.like is not None):
            failure = "expected a grant on offer, which takes a task.id" if example.grantable else "expected no grant"
        yield Result(example.name or f"tests[{index}] {proposal.type}", verdict, failure)


def first_in_task(classify: Callable[..., Verdict]) -> Verdict:
    """The verdict for a task that has done nothing yet. `needs_memory` says whether it could differ later on."""
    verdict = classify(memory=None)
    return replace(classify(memory=Memory()), needs_memory=True) if verdict.needs_memory else verdict


def _parsed(proposal: Json) -> Proposal:
    return parse_proposal(json.dumps(proposal).encode())


def failed_tests(policy: Policy) -> list[str]:
    return [f"{name}: {failure}" for name, _, failure in run_tests(policy) if failure]
