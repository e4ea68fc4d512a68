"""Publishing a policy to every worker, rolling it back, and reading the versions that have been in use."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import msgspec
from aiohttp import web
from aiokafka.errors import KafkaError
from pydantic import Field

from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import OPERATORS, PEOPLE
from signoff.console.errors import Problem
from signoff.console.services import outcome_in
from signoff.processors.audit.filter import Filter
from signoff.processors.policy import Policy, load_policy
from signoff.processors.policy.backtest import Backtest
from signoff.processors.policy.examples import failed_tests
from signoff.processors.policy.history import PastAction, past_action
from signoff.processors.policy.publication import Effect, Publication, archived, changed_lines, effect_of
from signoff.processors.policy.teams import TeamPolicy, versions_in
from signoff.processors.snapshot import Snapshot
from signoff.schemas.control_records import PolicyText, archive_key, policy_key
from signoff.schemas.envelope import Envelope
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.messages import Publish
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.schemas.verdict import Terms
from signoff.schemas.yaml_loader import did_you_mean
from signoff.streams.clock import now_ms
from signoff.streams.policies import put_in_force

BACKTEST_ACTIONS = 2000
BACKTEST_SECONDS = 3

_Team = Annotated[str | None, Field(max_length=200, description="Without it, the company's policy.")]


class NewPolicy(Input):
    text: str
    name: Annotated[str, Field(max_length=200)] = "policy.yaml"
    team: _Team = None


class Rollback(Input):
    version: Annotated[str | None, Field(description="Without it, the one that was in force before.")] = None
    team: _Team = None


class Whose(Input):
    team: Annotated[str | None, Field(description="Only this team's versions.")] = None


@endpoint("POST", "/v1/policies", OPERATORS)
async def publish_policy(call: Call, body: NewPolicy) -> web.Response:
    """Change the policy of every worker. One that does not load, or fails its own tests, is refused.

    `{policy_version, status}`. With `policy_approval` it answers 202, with the `id` of the action that waits.
    """
    snapshot = await _settings_to_change(call, body.team)
    return await _publish(call, snapshot, body.team, body.text, body.name, is_rollback=False)


@endpoint("POST", "/v1/policies/rollback", OPERATORS)
async def roll_policy_back(call: Call, body: Rollback) -> web.Response:
    """Put an earlier version in force again. It answers as a publication does, and needs the same approval."""
    snapshot, team = await _settings_to_change(call, body.team), body.team
    in_force = snapshot.policy_text(team)
    if not (version := body.version or (in_force and in_force.replaces)):
        advice = "name one of `signoff policy versions`" + (", or publish `rules: []` to withdraw it" if team else "")
        raise Problem(409, f"the policy in force has no earlier version on record; {advice}")
    text = snapshot.get(archive_key(versions_in(version)[-1 if team else 0]), PolicyText)
    if text is None or text.team != team:
        raise Problem(404, f"{f'team {team}' if team else 'the company'} has no policy with this version")
    return await _publish(call, snapshot, team, text.text, text.name, is_rollback=True)


@endpoint("GET", "/v1/policies", PEOPLE)
async def list_policies(call: Call, query: Whose) -> web.Response:
    """`{items}`: every version that has been in use, oldest first: the company's, and those of the caller's teams."""
    snapshot = await _latest(call)
    texts = [text for text in archived(snapshot.settings) if _may_read(call, text) and query.team in (None, text.team)]
    return reply({"items": [_summary(text) | _standing(snapshot, text) for text in texts]})


@endpoint("GET", "/v1/policies/{id}", PEOPLE)
async def show_policy(call: Call) -> web.Response:
    """The text of the version that an envelope's `policy_version` names. For `COMPANY+TEAM`, also `team_policy`."""
    snapshot, found = await _latest(call), []
    for version in versions_in(call.id):
        text = snapshot.get(archive_key(version), PolicyText)
        if text is None or not _may_read(call, text):
            raise Problem(404, "no policy has this version")
        found.append(_summary(text) | {"text": text.text})
    return reply(found[0] | ({"team_policy": found[1]} if found[1:] else {}))


async def _latest(call: Call) -> Snapshot:
    """Another process may just have published. While Kafka is away, what is known stays readable."""
    with suppress(KafkaError, TimeoutError):
        return await call.console.control.refresh(1)
    return call.console.control.snapshot


async def _settings_to_change(call: Call, team: str | None) -> Snapshot:
    call.require_reach(team)
    if team is not None and team not in (teams := call.console.config.teams):
        known = did_you_mean(team, [each for each in teams if each in call.reach])
        raise Problem(422, f"team: there is no team `{team}`. {known if teams else 'None is configured.'}", "team")
    return await call.console.control.refresh()


async def _publish(
    call: Call, snapshot: Snapshot, team: str | None, text: str, name: str, *, is_rollback: bool
) -> web.Response:
    console, in_force = call.console, snapshot.policy_text(team)
    policy = load_policy(text, name, team=team, company=snapshot.policy, teams=console.config.teams)
    if not is_rollback:
        await _require_passing(policy, snapshot, team, name)
    is_same = in_force is not None and in_force.policy_version == policy.version
    replaces = (in_force.replaces if is_same else in_force.policy_version) if in_force else None
    publication = Publication(team, policy.version, name, text, is_rollback, replaces, snapshot.policy_base(team))
    answer, approval = {"policy_version": policy.version}, console.config.policy_approval
    if is_same and (approval or is_rollback):
        return reply(answer | {"status": "unchanged"})
    if approval is None:
        await put_in_force(console.control, publication.setting(call.principal.name, now_ms()))
        return reply(answer | {"status": "published"})

    limit = console.config.max_proposal_bytes
    if len(json.dumps(text)) > limit:
        raise Problem(413, f"a policy that needs approval must fit in max_proposal_bytes, which is {limit}")
    publication.changes = await asyncio.to_thread(changed_lines, in_force.text if in_force else "", text)
    publication.effect = await _backtest(call, snapshot, team, policy)
    terms = Terms(tuple(approval.approvers), "excluded", approval.timeout)
    request = Publish(call.principal.name, team, msgspec.json.encode(publication).decode(), terms, id="publish")
    asked = await console.ask(request)
    outcome = outcome_in(asked)
    await console.view.expect(outcome.id, asked.version)
    waiting = {"status": outcome.status, "id": outcome.id, "digest": outcome.digest, "approvers": terms.approvers}
    return reply(answer | waiting, 202)


async def _require_passing(policy: Policy, snapshot: Snapshot, team: str | None, name: str) -> None:
    """A team's tests expect the verdict of both policies, so they need the company's."""
    if team is not None and policy.file.tests:
        if snapshot.policy is None:
            raise Problem(409, "the company has no policy in force; start a gate, or publish one, first")
        policy = TeamPolicy(snapshot.policy, policy)
    if failed := await asyncio.to_thread(failed_tests, policy):
        raise Problem(422, f"{name} fails its own tests, so it is not published: {'; '.join(failed[:5])}", "text")


async def _backtest(call: Call, snapshot: Snapshot, team: str | None, candidate: Policy) -> Effect | None:
    """On the team's latest actions. For the company's policy, on everybody's, each with its team's policy."""
    company, teams = snapshot.policy, snapshot.team_policies
    if company is None or teams.problem(team):
        return None
    if team is None:
        backtest = Backtest(candidate, company, teams)
    else:
        backtest = Backtest(TeamPolicy(company, candidate), teams.under(company, team))
    latest = await call.console.view.search(Filter(team=[team] if team else (), erased=False), BACKTEST_ACTIONS)
    return await asyncio.to_thread(effect_of, backtest, _while_there_is_time(latest))


def _while_there_is_time(envelopes: list[Envelope]) -> Iterator[PastAction]:
    """Drops each action's policy version, so that both policies count their limits afresh, from the same actions.

    The gate's own count knew of older actions, other teams and resets. Comparing with it would show false changes.
    """
    give_up_at = time.monotonic() + BACKTEST_SECONDS
    for envelope in envelopes:
        if time.monotonic() > give_up_at:
            return
        with suppress(InvalidProposal):
            if action := past_action(json.loads(ENVELOPE.encode(envelope, "json"))):
                yield replace(action, policy_version=None)


def _may_read(call: Call, text: PolicyText) -> bool:
    return text.team is None or text.team in call.reach


def _standing(snapshot: Snapshot, text: PolicyText) -> Json:
    in_force = snapshot.policy_text(text.team)
    is_in_force = in_force is not None and in_force.policy_version == text.policy_version
    return {"in_force": is_in_force, "published": is_in_force and policy_key(text.team) in snapshot.settings}


def _summary(text: PolicyText) -> Json:
    made = {"by": text.by, "at": iso_time(text.at)}
    return {"policy_version": text.policy_version, "team": text.team, "name": text.name} | made
