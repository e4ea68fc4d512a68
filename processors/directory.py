"""Who may act now: the agents and people of signoff.yaml, under the accounts that admins keep on `control`.

Only some roles hold the file's secrets, so each method is given the part of the file that it needs.
"""

from bisect import bisect_right, insort
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from signoff.schemas.accounts import Kind, account_key
from signoff.schemas.control_records import Account, People
from signoff.schemas.encryption import CannotDecrypt, Cipher
from signoff.schemas.teams import Teams

Standing = Literal["active", "expired", "revoked", "lost"]

# What an expiry adds to `settings_version`. It is far more than the ones that a gate adds to a clearance that comes
# back. A tightening adds two, since it may also end an expiry, and the sum must still rise.
_STEP = 100_000


@dataclass(frozen=True, eq=False)
class Accounts:
    """Indexed, and compared by identity, so that their number costs nothing between changes."""

    by_key: Mapping[str, Account] = field(default_factory=dict)
    by_hash: Mapping[str, Account] = field(default_factory=dict)
    expiries: Sequence[int] = ()  # in order
    tightenings: int = 0

    def updated(self, changed: Iterable[Account]) -> "Accounts":
        by_key, by_hash, expiries = dict(self.by_key), dict(self.by_hash), list(self.expiries)
        tightenings = self.tightenings
        for account in changed:
            if earlier := by_key.get(account.key):
                tightenings -= earlier.tightenings
                for secret in earlier.secrets:
                    del by_hash[secret.hash]
                if earlier.expires_at is not None:
                    expiries.remove(earlier.expires_at)
            by_key[account.key] = account
            tightenings += account.tightenings
            by_hash |= {secret.hash: account for secret in account.secrets}
            if account.expires_at is not None:
                insort(expiries, account.expires_at)
        return Accounts(by_key, by_hash, expiries, tightenings)

    def expired_by(self, now: int) -> int:
        return bisect_right(self.expiries, now)


@dataclass(frozen=True)
class Directory:
    accounts: Accounts = Accounts()
    expired: int = 0  # how many; an expiry writes nothing, so this is what changes
    lost: frozenset[str] = frozenset()  # keys of accounts whose latest record is gone

    @property
    def version(self) -> int:
        """Rises whenever somebody may do less than before."""
        return _STEP * (2 * self.accounts.tightenings + self.expired)

    def get(self, kind: Kind, name: str) -> Account | None:
        return self.accounts.by_key.get(f"{kind} {name}") if self.accounts.by_key else None

    def standing(self, kind: Kind, name: str, now: int) -> Standing:
        """A name that has no account is active: the file says whether it exists."""
        if self.lost and account_key(kind, name) in self.lost:
            return "lost"
        if (account := self.get(kind, name)) is None:
            return "active"
        if account.revoked:
            return "revoked"
        return "active" if account.expires_at is None or now < account.expires_at else "expired"

    def why_refused(self, kind: Kind, name: str, now: int) -> str | None:
        if (standing := self.standing(kind, name, now)) == "active":
            return None
        if standing == "lost":
            return f"the account of {kind} {name} was lost or overwritten; `signoff audit recover` restores it"
        return f"{kind} {name} {'was revoked' if standing == 'revoked' else 'has expired'}"

    def why_misplaced(self, agent: str, teams: Teams) -> str | None:
        """Why these teams leave the agent unable to propose. One that lost its team would reach every connector."""
        if len(found := teams.matching(agent) if teams else ()) > 1:
            return f"agent {agent} matches several teams; narrow the `agents` of one of them"
        if not found and (account := self.get("agent", agent)) and account.added and account.team:
            return f"agent {agent} was added in team {account.team} and now matches no team; give it one, or revoke it"
        return None

    def has_added(self, agent: str, teams: Teams) -> bool:
        """Whether an admin added this agent, and the teams still have a place for it."""
        account = self.get("agent", agent)
        return account is not None and account.added and not self.why_misplaced(agent, teams)

    def agents_with(self, listed: Collection[str]) -> Collection[str]:
        """The names of the file's agents, and of those that admins added."""
        return _Agents(self.accounts.by_key, listed) if self.accounts.by_key else listed

    def keys_of(self, agent: str, listed: Sequence[str], cipher: Cipher | None, now: int) -> Sequence[str]:
        """What the agent may sign with. `listed` are its keys in the file."""
        if (account := self.get("agent", agent)) is None:
            return listed
        keys = [*listed] if holds(account.listed_until, now) else []
        for secret in account.secrets:
            if cipher and holds(secret.until, now) and (key := decrypted_key(cipher, secret.encrypted, agent)):
                keys.append(key)
        return keys

    def roles_of(self, person: str, listed: Sequence[str]) -> tuple[str, ...]:
        """Those of the person's token. Once an admin has set them, they replace the file's, which are `listed`."""
        account = self.get("person", person)
        return tuple(listed) if account is None or account.roles is None else account.roles

    def roles_behind(
        self, person: str, claimed: Sequence[str], voted_at: int, people: People | None, now: int
    ) -> list[str]:
        """Those of the roles, which a console vouched for, that still back this person's vote."""
        account = self.get("person", person)
        if self.standing("person", person, now) != "active" or (account and voted_at <= account.demoted_at):
            return []
        if people is None:
            return list(claimed)
        held = people.roles_of(person, voted_at)
        if account and (account.added or person in people.roles):
            held = held.intersection(people.provider_roles).union(self.roles_of(person, people.roles.get(person, ())))
        return [role for role in claimed if role in held]

    def makers_of(self, person: str) -> Sequence[str]:
        """Those who may know this person's token, because they made or rotated it, or the token of one who did."""
        return account.makers if (account := self.get("person", person)) else ()


NO_ACCOUNTS = Directory()


def holds(until: int | None, now: int) -> bool:
    return until is None or now < until


def encrypted_key(cipher: Cipher, key: str, agent: str) -> str:
    return cipher.encrypt(key.encode(), f"key of {agent}").decode()


@lru_cache(maxsize=65_536)
def decrypted_key(cipher: Cipher, encrypted: str, agent: str) -> str | None:
    """None if its signing key was dropped without a reseal. Then it signs nothing, until it is rotated."""
    try:
        return cipher.decrypt(encrypted.encode(), f"key of {agent}").decode()
    except CannotDecrypt:
        return None


class _Agents(Collection[str]):
    def __init__(self, accounts: Mapping[str, Account], listed: Collection[str]) -> None:
        self._accounts, self._listed = accounts, listed

    def __contains__(self, name: object) -> bool:
        return name in self._listed or ((account := self._accounts.get(f"agent {name}")) is not None and account.added)

    def __iter__(self) -> Iterator[str]:
        yield from self._listed
        for account in self._accounts.values():
            if account.kind == "agent" and account.added and account.name not in self._listed:
                yield account.name

    def __len__(self) -> int:
        return sum(1 for _ in self)
