"""What the policy would say of a proposal, without proposing it."""

from functools import partial

from aiohttp import web

from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import AGENTS, PEOPLE
from signoff.console.errors import Problem
from signoff.processors.findings.masking import masked_action
from signoff.processors.gate.classification import classify, route_objection
from signoff.processors.policy.examples import first_in_task
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.verdict import Level


class Proposer(Input):
    agent: str


@endpoint("GET", "/v1/agent", AGENTS)
async def whose_key(call: Call) -> web.Response:
    """`{name, observe}`: the agent that this key belongs to, and whether it is in observe mode."""
    name, agents = call.principal.name, call.console.config.agents
    return reply({"name": name, "observe": name in agents and agents[name].observe})


@endpoint("POST", "/v1/preview", PEOPLE, takes_proposal=True)
async def preview(call: Call, query: Proposer) -> web.Response:
    """The level that this agent's proposal would get. For people: it leaves no record, so an agent could probe.

    It is judged as the first action of its task. `needs_memory` says that marks or earlier actions could change that,
    `marks` lists those that it would set, and `grantable` is what a grant would cover, in words, or null.
    """
    config, agent = call.console.config, query.agent
    if (team := config.all_teams.of(agent)) not in call.reach:
        raise Problem(403, "agent: it is in none of your teams", "agent")
    proposal = parse_proposal(await call.read(config.max_proposal_bytes), config.max_proposal_bytes)
    if proposal.content.get("agent", agent) != agent:
        raise Problem(422, f"agent: it would be proposed by {agent}, and names another agent", "agent")
    proposal.agent, route = agent, config.route_of(proposal.type, team)
    snapshot = await call.console.control.refresh()
    if (policy := snapshot.policy_for(team)) is None:
        raise Problem(503, snapshot.policy_problem or "no gate has started yet, so there is no policy")
    verdict = first_in_task(partial(classify, policy, proposal, route, snapshot.directory.agents_with(config.agents)))
    objection = route_objection(route, proposal.type, verdict.level, team)
    level, reason = Level.L3 if route and objection else verdict.level, objection or verdict.reason
    has_secret = any(finding.kind == "secret" for finding in verdict.findings)
    return reply(
        {
            "risk_level": level,
            "blocked": route is None or level is Level.FORBIDDEN,
            "reason": reason,
            "safe_alternative": verdict.safe_alternative,
            "rules": verdict.rules,
            "marks": verdict.marks,
            "grantable": verdict.like.words if verdict.like and not objection else None,
            "needs_memory": verdict.needs_memory,
            "team": team,
            "policy_version": policy.version,
            "digest": verdict.proposal.digest,
            "proposal": masked_action(verdict.proposal.content) if has_secret else verdict.proposal.content,
        }
    )
