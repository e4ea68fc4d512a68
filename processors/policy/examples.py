"""A policy's own `tests`."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from signoff.processors.policy.policy import Policy
from signoff.processors.policy.teams import TeamPolicy
from signoff.schemas.policy import Example
from signoff.schemas.proposal import parse_proposal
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
        proposal = parse_proposal(json.dumps(example.proposal).encode())
        verdict = policy.classify(proposal, undoable=example.undoable)
        failure, matched = None, {*verdict.rules, *(rule.partition("/")[2] for rule in verdict.rules)}
        if verdict.level != example.expect:
            failure = f"expected {example.expect}, got {verdict.level}"
        elif absent := [rule for rule in example.rules if rule not in matched]:
            failure = f"expected a match of {', '.join(absent)}"
        yield Result(example.name or f"tests[{index}] {proposal.type}", verdict, failure)


def failed_tests(policy: Policy) -> list[str]:
    return [f"{name}: {failure}" for name, _, failure in run_tests(policy) if failure]
