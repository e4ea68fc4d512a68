"""`kind: permit`: the tool runs in the agent's own process, so the gate hands out the claim and the executor none."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from signoff.connectors.base import Action, Connector, Done, Refused, Settings
from signoff.schemas.route import Route
from signoff.schemas.yaml_loader import Duration


class PermitSettings(Settings):
    timeout: Annotated[Duration, Field(gt=0)] = Field("15m")  # type: ignore[assignment]
    """A claim that is not reported within this time is in doubt."""

    def route(self, name: str, action_type: str) -> Route:
        return Route(name, report_within_ms=self.timeout)

    def open(self, base: Path) -> Connector:
        return Permit()


class Permit(Connector):
    async def call(self, action: Action, guard: str | None, repeat: bool) -> Done:
        raise Refused("it was cleared for the executor, but its connector has since become a permit")
