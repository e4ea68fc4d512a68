"""The project that an agent works in, and where a path lies as seen from it. Symbolic links are not followed."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from signoff.processors.command_analysis import paths
from signoff.schemas.proposal import Proposal

MAX_FOLDER = 1024

_WORKTREE = re.compile(r"(?:^|/)\.claude/worktrees/[^/$*?\[{]+(?:/|$)")
_AFFIX = re.compile(r"py|python|main|master|v?\d+")
_PARTS = ("src", "test", "tests", "docs", "scripts")  # of a project that the folder above names
_ANCHORED = re.compile(r"[/~$]|[A-Za-z]:/")


class Workspace(NamedTuple):
    root: str = ""  # empty if the project is not known
    cwd: str = ""  # where relative paths start; empty for the root

    def place(self, path: str) -> str:
        """The path from the project's root if it is inside. Otherwise it starts with `/`, `~`, `..` or a drive.

        A Git worktree is another copy of the project, so `.claude/worktrees/fix/src/a.py` is `src/a.py`.
        """
        path = posixpath.normpath(path if is_anchored(path) else posixpath.join(self.cwd, path))
        if self.root and (path + "/").startswith(self.root + "/"):
            path = path[len(self.root) + 1 :]
        if worktree := _WORKTREE.match(path):
            path = path[worktree.end() :] if path[0] != "/" else path
        return path or "."

    def entering(self, folder: str) -> "Workspace":
        return self._replace(
            cwd=posixpath.normpath(folder if is_anchored(folder) else posixpath.join(self.cwd, folder))
        )

    @property
    def names(self) -> frozenset[str]:
        """What a package or program of the project may be called: `shop_api` or `shopapi` in `shop-api/tests`."""
        parent, last = posixpath.split(self.root.lower())
        is_part = last in _PARTS and paths.may_be_project(parent)
        folders = [re.findall(r"[a-z0-9]+", posixpath.basename(parent) if is_part else last)]
        kept = [[word for word in folder if not _AFFIX.fullmatch(word)] for folder in folders]
        return frozenset(joint.join(words) for words in folders + kept for joint in ("_", "") if words)

    def holds(self, path: str) -> bool:
        return is_inside(self.place(path))


NOWHERE = Workspace()


def is_anchored(path: str) -> bool:
    """Whether it names the same file from any folder, as far as its text tells."""
    return bool(_ANCHORED.match(path))


def is_inside(place: str) -> bool:
    return not is_anchored(place) and place.partition("/")[0] != ".."


def workspace_of(proposal: Proposal) -> Workspace:
    """The label `workspace` names the project. Without it, the project is the argument `cwd`."""
    root, cwd = proposal.labels.get("workspace", ""), proposal.content.get("args", {}).get("cwd")
    if not root and not cwd:
        return NOWHERE
    cwd = cwd if isinstance(cwd, str) else ""
    return workspace(root, cwd) if len(root) + len(cwd) <= 2 * MAX_FOLDER else Workspace(cwd="/")


@lru_cache(maxsize=256)
def workspace(root: str, cwd: str) -> Workspace:
    root, cwd = (posixpath.normpath(folder.replace("\\", "/")) if folder else "" for folder in (root, cwd))
    if not is_anchored(cwd):
        cwd = posixpath.join(root, cwd)
    root = _WORKTREE.split(root or cwd)[0]
    return Workspace(root if is_anchored(root) and paths.may_be_project(root) else "", cwd)
