"""Who may call an endpoint. Whether they may decide a particular action is for the gate to say."""

from dataclasses import dataclass

from signoff.console.auth.principals import Principal
from signoff.console.errors import Problem
from signoff.schemas.teams import NOWHERE, Reach


@dataclass(frozen=True)
class Access:
    """Admits only those whom it names, so `Access()` admits nobody."""

    anonymous: bool = False  # no credentials are needed, and none are read
    agents: bool = False
    any_role: bool = False
    roles: tuple[str, ...] = ()

    def require(self, principal: Principal) -> Reach:
        """The teams in which the caller may do this. An agent has none: endpoints give it only its own actions."""
        if principal.is_agent:
            if not self.agents:
                raise Problem(403, "an agent decides nothing; this takes a person's token")
            return NOWHERE
        if not (self.any_role or self.roles):
            raise Problem(403, "this takes an agent's key, not a person's token")
        if not (reach := principal.reach(*self.roles)):
            roles = " or ".join(self.roles or ["auditor"])
            raise Problem(403, f"this takes the role {roles}, which {principal.name} lacks")
        return reach


ANYONE = Access(anonymous=True)
AGENTS = Access(agents=True)
PEOPLE = Access(any_role=True)
AGENTS_AND_PEOPLE = Access(agents=True, any_role=True)
APPROVERS = Access(roles=("approver",))
OPERATORS = Access(roles=("operator",))
APPROVERS_AND_OPERATORS = Access(roles=("approver", "operator"))
ADMINS = Access(roles=("admin",))
