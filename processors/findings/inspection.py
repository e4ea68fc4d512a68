"""Everything that a proposal contains, and the forms of it that are safe to store."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.json import encode

from signoff.processors.findings.credentials import CERTAIN, MASK, mask_secrets, sureness
from signoff.processors.findings.destinations import (
    MAX_DESTINATIONS,
    Destination,
    DestinationReader,
    KnownDestinations,
    may_name_destination,
)
from signoff.processors.findings.fields import Role, role_of
from signoff.processors.findings.folding import fold
from signoff.processors.findings.masking import is_unremarkable, masked
from signoff.processors.findings.scan import DETECTORS, may_hold_findings, scan
from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import Allowance, spend
from signoff.schemas import strict_json
from signoff.schemas.numbers import plain_number
from signoff.schemas.proposal import Proposal
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Finding

KINDS = frozenset({detector.kind for detector in DETECTORS} | {"unknown_destination"})
MAX_FINDINGS_PER_KIND = 8
LIST_LENGTH = 5  # this many different people in one field, or in one column of a list, are a list of customers

_BACKGROUND = ("task", "evidence", "context", "labels")  # never executed, so they raise no level
_BACKGROUND_NAMES = frozenset(_BACKGROUND)
_NAMES = ("type", "agent", "revises")  # an agent that is named like a mail address holds no personal data
_PERSONAL = frozenset({"email", "phone", "card", "us_ssn", "cn_id"})
_ADDRESSED = (Role.RECIPIENT, Role.TO)
_NO_KINDS: frozenset[str] = frozenset()
_MAX_STEP = 64

Steps = tuple[str | int, ...]


class Inspection(Struct):
    stored: Proposal  # with the secrets in task, evidence, context and labels masked
    findings: tuple[Finding, ...] = ()
    kinds: frozenset[str] = _NO_KINDS  # those that may raise a level
    destinations: tuple[Destination, ...] = ()
    has_certain_secret: bool = False  # in the action itself

    def masked(self) -> Proposal:
        """With every secret masked, under the digest of `stored`: for the envelope of a blocked action."""
        stored = self.stored
        if "secret" not in self.kinds:
            return stored
        hidden = stored.with_content(masked(stored.content))
        return replace(hidden, digest=stored.digest, type=mask_secrets(stored.type), agent=mask_secrets(stored.agent))


def inspect(proposal: Proposal, known: KnownDestinations) -> Inspection:
    document = proposal.canonical
    if proposal.labels or proposal.context is not None:
        document += encode([proposal.labels, proposal.context])
    changes = len(proposal.content.get("diff", ()))
    if not may_hold_findings(document, changes):
        return Inspection(proposal)
    fields = proposal.content | {"labels": proposal.labels, "context": proposal.context}
    notable = {
        name: value for name in _BACKGROUND if (value := fields.pop(name, None)) and may_hold_findings(encode(value))
    }
    if not notable or may_hold_findings(encode(fields), changes):  # one scan often clears all the rest
        for name, value in fields.items():
            if value and may_hold_findings(encode(value), changes if name == "diff" else 0):
                notable[name] = value
    return inspect_fields(proposal, notable, known)


def inspect_fields(proposal: Proposal, fields: Json, known: KnownDestinations) -> Inspection:
    background = _Search(None)
    for name in _BACKGROUND:
        if name in fields:
            background.visit(fields[name], (name,))
    stored = _with_background_masked(proposal) if "secret" in background.paths else proposal
    if fields.keys() <= _BACKGROUND_NAMES:
        return Inspection(stored, tuple(background.findings()))

    action = _Search(DestinationReader(known, proposal.content.get("task", {}).get("goal") or ""))
    for name, value in fields.items():
        if name in _NAMES:
            if found := sureness(fold(value), Role.NONE):
                action.note("secret", (name,))
                action.has_certain_secret |= found == CERTAIN
        elif name == "diff":
            action.visit_diff(value)
        elif name not in _BACKGROUND:
            action.visit(value, (name,), sends=name in ("args", "target"))
    findings = (*action.findings(), *background.findings())
    return Inspection(stored, findings, frozenset(action.paths), tuple(action.destinations), action.has_certain_secret)


def inspect_secrets(proposal: Proposal) -> Inspection:
    """Find secrets only, by masking. This is the fallback when the full inspection has failed."""
    action = {name: value for name, value in proposal.content.items() if name not in _BACKGROUND}
    kinds = _NO_KINDS if masked(action) == action else frozenset({"secret"})
    is_certain = bool(kinds) and sureness(fold(encode(action).decode()), Role.NONE) == CERTAIN
    return Inspection(_with_background_masked(proposal), kinds=kinds, has_certain_secret=is_certain)


def withheld(proposal: Proposal) -> Proposal:
    """Only its names and its digest: for the envelope of an action that could not be searched for secrets."""
    with Allowance():
        type_, agent, labels = mask_secrets(proposal.type), mask_secrets(proposal.agent), masked(proposal.labels)
    hidden = proposal.with_content({"type": type_, "target": MASK})
    return replace(hidden, digest=proposal.digest, type=type_, agent=agent, labels=labels, context=None)


def _with_background_masked(proposal: Proposal) -> Proposal:
    content = {name: masked(value) if name in _BACKGROUND else value for name, value in proposal.content.items()}
    return replace(proposal.with_content(content), labels=masked(proposal.labels), context=masked(proposal.context))


@lru_cache(maxsize=4096)
def _is_plain(key: str) -> bool:
    if not key.isascii() or not key.isidentifier() or may_hold_findings(key.encode()):
        return False
    with Allowance():  # what is cached must not draw on the proposal's, or a verdict would depend on the cache
        return not may_name_destination(key, Role.NONE)


@lru_cache(maxsize=1024)
def _column(steps: Steps) -> Steps:
    return tuple(step for step in steps if isinstance(step, str))


_path = lru_cache(maxsize=1024)(strict_json.field_path)


class _Search:
    """A walk over some of a proposal's fields."""

    def __init__(self, reader: DestinationReader | None) -> None:
        self.paths: dict[str, dict[Steps, None]] = {}
        self.destinations: list[Destination] = []
        self.has_certain_secret = False
        self.budget = ValidationLimit()
        self._reader = reader
        self._people: defaultdict[tuple[str, Steps], set[str]] = defaultdict(set)

    def findings(self) -> list[Finding]:
        return [Finding(kind, _path(steps)) for kind, paths in self.paths.items() for steps in paths]

    def note(self, kind: str, steps: Steps) -> None:
        paths = self.paths.setdefault(kind, {})
        if len(paths) < MAX_FINDINGS_PER_KIND:
            paths[steps] = None

    def visit(self, node: Any, steps: Steps, role: Role = Role.NONE, sends: bool = False) -> None:
        if isinstance(node, dict):
            if not is_unremarkable(node, role):
                for key, child in node.items():
                    self.visit(child, self._enter(key, steps, sends), role_of(key, node, role), sends)
        elif isinstance(node, list):
            if not is_unremarkable(node, role):
                for index, child in enumerate(node):
                    self.visit(child, (*steps, index), role, sends)
        elif node is not None and not isinstance(node, bool):
            text = node if isinstance(node, str) else str(plain_number(node))
            if (found := scan(text, role, self.budget)) or sends:
                self._record(text, found, steps, role, sends)

    def visit_diff(self, diff: Json) -> None:
        spend(16 * len(diff))
        for field, change in diff.items():
            steps, role = self._enter(field, ("diff",), sends=False), role_of(field, diff, Role.NONE)
            for side, value in change.items():
                self.visit(value, (*steps, side), role, sends=side == "to")

    def _enter(self, key: str, steps: Steps, sends: bool) -> Steps:
        """A key can hold anything that a value can, and must not carry a secret into a path."""
        if len(key) <= _MAX_STEP and _is_plain(key):
            return (*steps, key)
        spend(4)
        found = scan(key, Role.NONE, self.budget)
        steps = (*steps, MASK if "secret" in found else key[:_MAX_STEP])
        self._record(key, found, steps, Role.NONE, sends)
        return steps

    def _record(self, text: str, found: dict[str, set[str]], steps: Steps, role: Role, sends: bool) -> None:
        for kind, values in found.items():
            spend(2 + len(steps) / 4)
            self.note(kind, steps)
            if kind in _PERSONAL and role not in _ADDRESSED:
                self._count_people(kind, values, steps)
        secrets = found.get("secret", ())
        self.has_certain_secret |= CERTAIN in secrets
        if sends and may_name_destination(text, role):
            self._read_destinations(text, role, steps, secrets)

    def _count_people(self, kind: str, values: set[str], steps: Steps) -> None:
        people = self._people[kind, _column(steps)]
        if len(people) < LIST_LENGTH:
            people |= values
            if len(people) >= LIST_LENGTH:
                self.note("customer_list", steps)

    def _read_destinations(self, text: str, role: Role, steps: Steps, secrets: Collection[str]) -> None:
        room = MAX_DESTINATIONS - len(self.destinations)
        if self._reader is None or room < 0:
            return
        found = list(islice(self._reader.read(text, role, _path(steps)), room + 1))
        if len(found) > room:  # this one stands for all that go unread
            found[-1] = replace(found[-1], domain=None, known=False, carries_data=True)
        if CERTAIN in secrets:
            found = [replace(each, value=MASK, domain=None) for each in found]
        elif secrets:  # a guess must not hide from the rules where the action goes
            found = [replace(each, value=mask_secrets(each.value, only_plain=True)) for each in found]
        self.destinations += found
        if not all(destination.known for destination in found):
            self.note("unknown_destination", steps)
