"""`console.oidc`, and who a provider's claims say that a person is."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from signoff.schemas.errors import UserError
from signoff.schemas.proposal import Name
from signoff.schemas.yaml_loader import Listed

_Text = Annotated[str, Field(min_length=1)]


class OidcConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    issuer: Annotated[str, Field(pattern=r"^https?://[^\s?#@]+$")]
    """Its discovery document must name the same issuer. HTTPS, unless it is on loopback."""
    client_id: _Text
    """Of a confidential client at the provider."""
    client_secret: _Text = Field(repr=False)
    """Of that client."""
    roles: Annotated[dict[str, Listed[Name]], Field(min_length=1)]
    """The roles that each group gives. Somebody in none of these groups cannot sign in."""
    name_claim: _Text = "email"
    """The person's name in the audit log. `email` counts only with `email_verified`. Any other claim must be one that
    people cannot set themselves."""
    groups_claim: _Text = "groups"
    """A claim, or a path such as `realm_access.roles`. If the ID token lacks it, userinfo is asked."""
    scopes: list[_Text] = ["email", "profile"]
    """Asked for besides `openid`. Some providers need `groups` here."""
    ca_file: Path | None = None
    """A PEM file of authorities to trust in place of the system's."""

    @field_validator("issuer")
    @classmethod
    def _is_encrypted(cls, issuer: str) -> str:
        scheme, _, authority, *_ = issuer.split("/")
        if scheme == "http:" and authority.partition(":")[0] not in ("localhost", "127.0.0.1"):
            raise ValueError("should start with https://, since whoever can alter its replies can sign in as anyone")
        return issuer

    def roles_of(self, groups: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(role for group in groups for role in self.roles.get(group, ())))

    def person_in(self, claims: Mapping[str, Any]) -> tuple[str, list[str]]:
        """The name, and those of the groups that give a role."""
        try:
            name = TypeAdapter[str](Name).validate_python(claims.get(self.name_claim), strict=True)
        except ValidationError:
            raise UserError(f"the provider sent no usable `{self.name_claim}`; see console.oidc.name_claim") from None
        if self.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
            raise UserError(f"the provider has not verified the address {name}; see console.oidc.name_claim")
        held = self.groups_in(claims)
        if held is None:
            raise UserError(f"the provider sent no `{self.groups_claim}`; see console.oidc.groups_claim and scopes")
        groups = [group for group in self.roles if group in held]
        if not self.roles_of(groups):
            raise UserError(f"{name} is in no group that has a role under console.oidc.roles")
        return name, groups

    def groups_in(self, claims: Mapping[str, Any]) -> list[Any] | None:
        """The claim's whole name is tried first, and then as a path such as `realm_access.roles`."""
        found: Any = claims
        for step in [self.groups_claim] if self.groups_claim in claims else self.groups_claim.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        return [found] if isinstance(found, str) else found if isinstance(found, list) else None
