"""`kind: files`: the files under one folder. The last part of an action's type says what to do."""

from pathlib import Path

from pydantic import Field

from signoff.connectors.base import Connector, Settings
from signoff.connectors.files.connector import Files
from signoff.connectors.files.steps import CHANGES, verb_of
from signoff.connectors.files.tree import Tree
from signoff.schemas.route import Route
from signoff.schemas.verdict import Level
from signoff.schemas.yaml_loader import Duration


class FilesSettings(Settings):
    root: Path
    """The folder that no path can leave."""
    keep_trash: Duration = Field("30d")  # type: ignore[assignment]
    """`empty_trash` spares what is newer than this."""
    max_file_bytes: int = Field(256 * 1024 * 1024, ge=1)
    """A larger file is refused."""

    def route(self, name: str, action_type: str) -> Route:
        verb = verb_of(action_type)
        least_level = Level.L3 if verb == "empty_trash" else Level.L0
        return Route(name, True, "everything" if verb in CHANGES else "nothing", least_level)

    def open(self, base: Path) -> Connector:
        return Files(Tree(base / self.root.expanduser(), self.max_file_bytes), self.keep_trash)
