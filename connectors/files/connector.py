"""Each call has its own folder in the trash, for what it took away and for the proof that it finished."""

import asyncio
import errno
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from signoff.connectors import arguments
from signoff.connectors.base import (
    MAX_RESULT_BYTES,
    Action,
    Changed,
    Checked,
    Connector,
    Done,
    Refused,
    Setback,
    Unanswered,
    Unfit,
)
from signoff.connectors.files.steps import TRASH, Step, path_of, step_of, verb_of
from signoff.connectors.files.tree import Tree
from signoff.schemas.envelope import Inverse
from signoff.schemas.strict_json import Json, canonical

T = TypeVar("T")

_UNCERTAIN = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT)  # a network file system can give these after a change was made


class Files(Connector):
    def __init__(self, tree: Tree, keep_trash_ms: int) -> None:
        self._tree, self._keep_seconds = tree, keep_trash_ms / 1000

    async def check(self, action: Action) -> Checked:
        return await _in_a_thread(self._check, action)

    async def call(self, action: Action, guard: str | None, repeat: bool) -> Done:
        match verb_of(action.content["type"]):
            case "read":
                return Done(await _in_a_thread(self._read, path_of(action)))
            case "list":
                return Done(await _in_a_thread(self._list, path_of(action, may_be_the_root=True)))
            case "empty_trash":
                return Done(await _in_a_thread(self._empty_trash))
        return Done(await _in_a_thread(self._change, _entry(action.key), step_of(action), guard))

    async def look_up(self, action: Action) -> Done | None:
        try:
            return Done(json.loads((await _in_a_thread(self._read, f"{_entry(action.key)}/done.json"))["content"]))
        except (Setback, ValueError):
            return None

    def _check(self, action: Action) -> Checked:
        match verb_of(action.content["type"]):
            case "read":
                with self._tree.reading(path_of(action)):
                    return Checked()
            case "list":
                with self._tree.folder(path_of(action, may_be_the_root=True)):
                    return Checked()
            case "empty_trash":
                arguments.parse(arguments.args_of(action), arguments.Arguments)
                return Checked()
        step = step_of(action)
        source = step.take or step.copy
        found = self._tree.sha256(source) if source else None
        if source and not found and step.content is None:
            raise Changed(f"{source} does not exist")
        if found != (step.expect or json.loads(action.observed or "{}").get("sha256", found)):
            raise Changed(f"{source} has changed since; read it again")
        if step.place and step.place != step.take and self._tree.status(step.place):
            raise Changed(f"{step.place} already exists")
        if step.restore and not self._tree.status(f"{_entry(step.restore)}/original"):
            raise Unfit("the original is no longer in the trash")
        return Checked({"sha256": found}, None if action.inverse else _inverse(step, action.key, found), found)

    def _change(self, entry: str, step: Step, guard: str | None) -> Json:
        tree, original = self._tree, f"{entry}/original"
        take = step.take if guard else None  # a write to a new name takes nothing
        with tree.beside(entry, create=True) as (trash, name):
            try:
                os.mkdir(name, dir_fd=trash)
            except FileExistsError:
                raise Unanswered("a call with this key has already started") from None
        result = {"path": step.place or step.take}
        with tree.creating(f"{entry}/note") as note:
            note.write(canonical({"taken": take, "placed": step.place}))
        tree.place(f"{entry}/note", f"{entry}/call.json")  # where links do not work, this fails before any harm
        placed = self._stage(entry, step, guard) or original
        if take:
            with tree.reading(take):  # still a plain file
                tree.take(take, original)
        try:
            # Check the file after it is in the trash, so that no write comes between the check and the change.
            if take and tree.sha256(original) != guard:
                raise Changed(f"{take} changed just before the write")
            if step.place:
                tree.place(placed, step.place)
        except (OSError, Setback):
            if take:
                self._put_back(original, take)
            raise
        # The change is made, so nothing may be raised that says otherwise.
        with suppress(OSError, Setback), tree.creating(f"{entry}/done.json") as proof:
            proof.write(canonical(result))
        return result | ({"original": original} if take and not (step.place and placed == original) else {})

    def _stage(self, entry: str, step: Step, guard: str | None) -> str | None:
        """Prepare the whole file that is to be placed, and return its path. A move needs none."""
        tree, new = self._tree, f"{entry}/new"
        if step.restore:
            return f"{_entry(step.restore)}/original"
        if step.content is None and not step.copy:
            return None
        with tree.creating(new) as file:
            if step.copy:
                with tree.reading(step.copy) as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write((step.content or "").encode())
            if (model := step.copy or step.take) and (status := tree.status(model)):
                with suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), status.st_mode & 0o777)
        if step.copy and tree.sha256(new) != guard:
            raise Changed(f"{step.copy} changed just before the copy")
        return new

    def _put_back(self, original: str, path: str) -> None:
        try:
            self._tree.place(original, path)
        except (OSError, Setback):
            raise Unanswered(f"{path} could not be put back after a conflict; it is kept as {original}") from None

    def _read(self, path: str) -> Json:
        with self._tree.reading(path) as file:
            data = file.read(MAX_RESULT_BYTES + 1)  # one more, so that it is marked as cut
        return {"content": data.decode(errors="replace")}

    def _list(self, path: str) -> Json:
        with self._tree.folder(path) as folder, os.scandir(folder) as entries:
            names = [each.name + "/" * each.is_dir(follow_symlinks=False) for each in entries if each.name != TRASH]
        return {"names": sorted(names)}

    def _empty_trash(self) -> Json:
        with self._tree.folder(TRASH, create=True) as trash, os.scandir(trash) as found:
            calls = [each for each in found if each.is_dir(follow_symlinks=False)]
            old = [each.name for each in calls if each.stat().st_mtime <= time.time() - self._keep_seconds]
            try:
                for name in old:
                    shutil.rmtree(name, dir_fd=trash)
            except OSError as error:
                raise Unanswered(f"the trash was emptied only in part: {error.strerror}") from None
        return {"removed": len(old), "kept": len(calls) - len(old)}


def _entry(key: str) -> str:
    return f"{TRASH}/{quote(key, safe='')}"


def _inverse(step: Step, key: str, found: str | None) -> Inverse:
    is_move = step.take and step.place and step.content is None
    back = Step(take=step.place, place=step.take if found else None)
    if back.take:
        back.expect = found if step.content is None else hashlib.sha256(step.content.encode()).hexdigest()
    if back.place and not is_move:
        back.restore = key
    return Inverse(canonical({"args": msgspec.to_builtins(back)}).decode(), "target")


async def _in_a_thread(work: Callable[..., T], *values: Any) -> T:
    try:
        return await asyncio.to_thread(work, *values)
    except FileNotFoundError as error:
        raise Changed(f"{error.filename} does not exist") from None
    except FileExistsError as error:
        raise Changed(f"{error.filename2 or error.filename} already exists") from None
    except OSError as error:
        if error.errno in _UNCERTAIN:
            raise Unanswered(f"the file system did not confirm it: {error.strerror}") from None
        raise Refused(f"the file system refused it: {error.strerror}") from None
