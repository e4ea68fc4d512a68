"""What the policy and the connector make of a proposal. The gate and the console's preview both ask here."""

from collections.abc import Container

from signoff.processors.policy import Policy
from signoff.processors.policy.teams import TeamPolicy
from signoff.schemas.memory import Memory
from signoff.schemas.proposal import Proposal
from signoff.schemas.route import Route
from signoff.schemas.verdict import Level, Verdict


def classify(
    policy: Policy, proposal: Proposal, route: Route | None, agents: Container[str], memory: Memory | None = None
) -> Verdict:
    undoable = route is not None and route.can_undo(proposal.content)
    if isinstance(policy, TeamPolicy) and route and route.least_level >= Level.L2:
        policy = policy.with_a_person
    return policy.classify(proposal, undoable=undoable, agent_listed=proposal.agent in agents, memory=memory)


def route_objection(route: Route | None, action_type: str, level: Level, team: str | None = None) -> str:
    """Why the action cannot run at this level, or "". Without a route it is blocked; with one it needs a person."""
    if route is None:
        nobody = f"team {team} has no connector that" if team else "no connector"
        return "" if level is Level.FORBIDDEN else f"{nobody} takes actions of type {action_type}"
    return f"connector {route.connector} runs this only with a person's approval" if level < route.least_level else ""
