"""`kind: none` does nothing and succeeds: a checkpoint, or a benchmark's target."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from signoff.connectors.base import FOR_EVER_MS, Action, Connector, Done, Settings

_DONE = Done()


class NoneSettings(Settings):
    max_in_flight: Annotated[int, Field(ge=1, le=10_000)] = 4096
    """High, since there is no target to protect and nothing to leave in doubt."""

    @property
    def honours_key_ms(self) -> int:
        return FOR_EVER_MS

    def open(self, base: Path) -> Connector:
        return Nothing()


class Nothing(Connector):
    answers_at_once = True

    async def call(self, action: Action, guard: str | None, repeat: bool) -> Done:
        return _DONE
