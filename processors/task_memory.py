"""The tasks' memories, on the limits' lane: (what is stored, a request, the time) → answers, and what to store.

Each task has up to three records: its marks and earlier actions, its grants, and its requests that wait.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from signoff.processors.budgets import Stored
from signoff.processors.policy.remembering import TASKLESS_MS, remembered
from signoff.processors.snapshot import Snapshot
from signoff.schemas.grants import MAX_LISTED, Grant
from signoff.schemas.memory import Memory
from signoff.schemas.messages import (
    TASKLESS,
    EndGrant,
    Forget,
    GiveGrant,
    MemoryRequest,
    Message,
    Note,
    Offered,
    ReadGrants,
    Recall,
    Recalled,
    Refusal,
    Reply,
    TakeUse,
    UseTaken,
)
from signoff.schemas.topics import Topic

T = TypeVar("T")

KEPT_MS = 24 * 3_600_000  # after a task's last use
MAX_MARKS, MAX_GRANTS, MAX_WAITING = 64, 20, 200
GRANTS = "grants_"  # the start of the keys that hold them
_SLACK_MS = 600_000  # so that a mere use seldom writes the memory again
_MAX_LISTED_BYTES = 500_000
_PARTIAL, _FULL = " partial", " full"


class _Kept(Struct, omit_defaults=True):
    memory: Memory = Memory()
    is_full: bool = False  # a mark did not fit
    until: int = 0
    noted_at: dict[str, int] = {}  # only with no task, where each part expires by itself


_Waiting = dict[str, tuple[str, str]]  # by action: its digest and its type


class Memories:
    def __init__(
        self,
        stored: Callable[[str], bytes | None],
        grant_keys: Callable[[], Iterable[str]],
        snapshot: Snapshot,
        partition: int,
        now: int,
    ) -> None:
        self._stored, self._grant_keys, self._snapshot, self._now = stored, grant_keys, snapshot, now
        self._damaged_at = snapshot.damaged_at(Topic.BUDGETS, partition)  # any recovery sets it, so also of `charges`
        self.changed: dict[str, Stored] = {}

    def handle(self, request: MemoryRequest) -> Sequence[Message | Reply]:
        match request:
            case Note():
                self._note(request)
            case Forget():
                self._forget(request)
            case Recall():
                return [self._recall(request)]
            case GiveGrant():
                return self._give(request.grant)
            case TakeUse():
                return [self._take_use(request)]
            case ReadGrants():
                return [self._list(request)]
            case EndGrant():
                return [self._end(request)]
        return []

    def _note(self, note: Note) -> None:
        self._unlist(note.memory, note.id)
        if not (note.marks or note.earlier or note.never_ran):
            return
        kept = self._kept(note.memory)
        after = remembered(kept.memory, note.marks, note.earlier)
        is_full, noted_at = len(after.marks) > MAX_MARKS, kept.noted_at
        if note.memory.startswith(TASKLESS):
            noted = [mark.name for mark in note.marks] + [note.id] * bool(note.earlier) + [_FULL] * is_full
            has_dropped = kept.memory.earlier and kept.memory.earlier[0].id != after.earlier[0].id
            noted_at = noted_at | dict.fromkeys(noted + [_PARTIAL] * bool(has_dropped), self._now)
        standing = tuple(each for each in after.earlier if not (note.never_ran and each.id == note.id))
        after = Memory(after.marks[:MAX_MARKS], standing, after.is_partial)
        self._keep(note.memory, kept, _Kept(after, kept.is_full or is_full, kept.until, noted_at))

    def _forget(self, forget: Forget) -> None:
        """A grant that the action gave describes it, so that goes too. Its marks hold none of its content."""
        self._unlist(forget.memory, forget.id)
        grants = self._load(GRANTS + forget.memory, list[Grant], [])
        if len(rest := [each for each in grants if each.action_id != forget.id]) < len(grants):
            self._keep_grants(forget.memory, rest)
        kept = self._load(forget.memory, _Kept, _Kept())
        if len(others := tuple(each for each in kept.memory.earlier if each.id != forget.id)) < len(
            kept.memory.earlier
        ):
            noted_at = kept.noted_at and kept.noted_at | {_PARTIAL: kept.noted_at.get(forget.id, self._now)}
            after = replace(kept, memory=Memory(kept.memory.marks, others, is_partial=True), noted_at=noted_at)
            self._store(forget.memory, after, kept.until)

    def _recall(self, question: Recall) -> Recalled:
        kept, grants = self._kept(question.memory), []
        if kept.until and not question.memory.startswith(TASKLESS):
            self._keep(question.memory, kept, kept)
        if question.may_wait:
            grants = [each for each in self._grants(question.memory) if each.type == question.action_type]
            waiting = self._waiting(question.memory) | {question.id: (question.digest, question.action_type)}
            self._keep_waiting(question.memory, dict(list(waiting.items())[-MAX_WAITING:]))
        known = self._known(question.memory, kept, question.id) if question.reads or grants else None
        return Recalled(question.digest, question.question, known, tuple(grants), id=question.id)

    def _give(self, grant: Grant) -> list[Offered]:
        """Its id stays until it expires, so that a record that is written again brings back no grant and no use."""
        if self._value(grant.id) or not self._is_in_force(grant):
            return []
        self._store(grant.id, [], grant.expires_at)
        self._keep_grants(grant.memory, [*self._grants(grant.memory), grant][-MAX_GRANTS:])
        kept = self._kept(grant.memory)
        return [
            Offered(digest, grant, self._known(grant.memory, kept, action_id), id=action_id)
            for action_id, (digest, type_) in self._waiting(grant.memory).items()
            if type_ == grant.type and action_id != grant.action_id
        ]

    def _take_use(self, request: TakeUse) -> UseTaken:
        grants = self._grants(request.memory)
        if grant := next((each for each in grants if each.id == request.grant), None):
            self._keep_grants(request.memory, [replace(g, used=g.used + 1) if g is grant else g for g in grants])
        return UseTaken(request.digest, request.question, grant.next_use() if grant else None, id=request.id)

    def _list(self, request: ReadGrants) -> Reply:
        keys = {*self._grant_keys(), *(key for key in self.changed if key.startswith(GRANTS))}
        found = [
            grant
            for key in keys
            for grant in self._grants(key.removeprefix(GRANTS))
            if request.grant in (None, grant.id) and (request.teams is None or grant.team in request.teams)
        ]
        listed = sorted(found, key=lambda grant: (grant.given_at, grant.id), reverse=True)[:MAX_LISTED]
        while len(msgspec.json.encode(listed)) > _MAX_LISTED_BYTES:
            listed = listed[: len(listed) // 2]
        return Reply(request.request or "", grants=tuple(listed), has_more=len(listed) < len(found))

    def _end(self, end: EndGrant) -> Reply:
        grants = self._grants(end.grant.memory)
        if not (ended := tuple(each for each in grants if each.id == end.grant.id)):
            return Reply(end.request or "", refusal=Refusal.NOT_FOUND, detail="no grant in force has this id")
        self._keep_grants(end.grant.memory, [each for each in grants if each not in ended])
        return Reply(end.request or "", grants=ended)

    def _known(self, memory_id: str, kept: _Kept, asker: str) -> Memory | None:
        """None while a mark may be missing. An action that is judged again is not earlier than itself."""
        lost_until = self._damaged_at + (TASKLESS_MS if memory_id.startswith(TASKLESS) else KEPT_MS + _SLACK_MS)
        if kept.is_full or (self._damaged_at and self._now < lost_until):
            return None
        others = (each for each in kept.memory.earlier if (each.id, each.status) != (asker, "approved"))
        return replace(kept.memory, earlier=tuple(others))

    def _kept(self, memory_id: str) -> _Kept:
        kept = self._load(memory_id, _Kept, _Kept())
        if kept.until <= self._now:
            return _Kept()
        if not memory_id.startswith(TASKLESS):
            return kept
        marks = [mark for mark in kept.memory.marks if self._is_recent(kept, mark.name)]
        earlier = [each for each in kept.memory.earlier if self._is_recent(kept, each.id)]
        parts = [*(mark.name for mark in marks), *(each.id for each in earlier), _PARTIAL, _FULL]
        noted_at = {part: kept.noted_at[part] for part in parts if self._is_recent(kept, part)}
        return _Kept(
            Memory(tuple(marks), tuple(earlier), _PARTIAL in noted_at), _FULL in noted_at, kept.until, noted_at
        )

    def _is_recent(self, kept: _Kept, part: str) -> bool:
        return kept.noted_at.get(part, 0) + TASKLESS_MS > self._now

    def _keep(self, memory_id: str, before: _Kept, after: _Kept) -> None:
        until = self._now + (TASKLESS_MS if memory_id.startswith(TASKLESS) else KEPT_MS)
        if after != before or before.until < until:
            self._store(memory_id, replace(after, until=until + _SLACK_MS), until + _SLACK_MS)

    def _grants(self, memory_id: str) -> list[Grant]:
        return [each for each in self._load(GRANTS + memory_id, list[Grant], []) if self._is_in_force(each)]

    def _is_in_force(self, grant: Grant) -> bool:
        """One from before a loss may have been used up or ended in the records that are gone."""
        snapshot = self._snapshot
        is_live = self._damaged_at < grant.given_at and self._now < grant.expires_at and grant.used < grant.uses
        roles = snapshot.directory.roles_behind(grant.given_by, grant.roles, grant.given_at, snapshot.people, self._now)
        return is_live and bool(roles)

    def _keep_grants(self, memory_id: str, grants: list[Grant]) -> None:
        self._store(GRANTS + memory_id, grants, max((each.expires_at for each in grants), default=self._now))

    def _waiting(self, memory_id: str) -> _Waiting:
        return self._load(f"waiting_{memory_id}", _Waiting, {})

    def _keep_waiting(self, memory_id: str, waiting: _Waiting) -> None:
        self._store(f"waiting_{memory_id}", waiting, self._now + KEPT_MS)

    def _unlist(self, memory_id: str, action_id: str) -> None:
        if (waiting := self._waiting(memory_id)).pop(action_id, None):
            self._keep_waiting(memory_id, waiting)

    def _value(self, key: str) -> bytes | None:
        return self.changed[key].value if key in self.changed else self._stored(key)

    def _load(self, key: str, kind: type[T], default: T) -> T:
        return msgspec.json.decode(value, type=kind) if (value := self._value(key)) else default

    def _store(self, key: str, value: object, forgotten_at: int) -> None:
        self.changed[key] = Stored(msgspec.json.encode(value), forgotten_at)
