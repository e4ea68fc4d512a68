"""What each change makes of an account. Each function returns the next version of it."""

from typing import Any

from msgspec.structs import replace

from signoff.processors.directory import Directory, decrypted_key, encrypted_key, holds
from signoff.schemas.accounts import Change, Kind, Secret, hash_of
from signoff.schemas.control_records import Account
from signoff.schemas.encryption import Cipher
from signoff.schemas.teams import EVERYWHERE, Reach

MAX_SECRETS = 10  # past it, a rotation ends the oldest overlap
_CLOCKS_DIFFER_MS = 60_000


def untouched(kind: Kind, name: str) -> Account:
    """The account of somebody whom no admin has changed. It is never stored."""
    return Account(kind, name, "change", version=0, at=0, by="")


def secret_for(account: Account, secret: str, cipher: Cipher, reach: Reach = EVERYWHERE) -> Secret:
    """`reach` is that of the admin who makes it."""
    encrypted = encrypted_key(cipher, secret, account.name) if account.kind == "agent" else ""
    return Secret(hash_of(secret.encode()), encrypted, teams=None if reach.everywhere else tuple(sorted(reach.teams)))


def is_known_outside(account: Account, team: str | None, now: int) -> bool:
    """Whether a token that still works was made by somebody who was no admin of this team, or of the company."""
    return any(holds(each.until, now) and each.teams is not None and team not in each.teams for each in account.secrets)


def added(account: Account, secret: Secret, directory: Directory, by: str, now: int, **fields: Any) -> Account:
    """A person who was revoked may be added again. Their old secrets, votes and sessions stay void."""
    fields |= {"secrets": (secret,), "listed_until": 0, "makers": _makers(account, directory, by)}
    return _next(account, "add", by, now, added=True, revoked=False, created_by=by, created_at=now, **fields)


def rotated(
    account: Account, secret: Secret, overlap: int, directory: Directory, by: str, now: int, **fields: Any
) -> Account:
    """With no overlap the old token may have leaked, so the person's open votes are void too.

    `fields` may hold a new `expires_at`. Secrets that have expired get no overlap, so they never work again.
    """
    has_expired = not holds(account.expires_at, now)
    overlap = 0 if has_expired else overlap

    def ending(until: int | None) -> int:
        end = now + overlap if overlap else 0  # 0 has passed on every clock
        return end if until is None else min(until, end)

    old = [replace(each, until=ending(each.until)) for each in account.secrets]
    secrets = (secret, *(each for each in old if holds(each.until, now)))[:MAX_SECRETS]
    makers = _makers(account, directory, by)
    fields |= {"secrets": secrets, "listed_until": ending(account.listed_until), "makers": makers}
    after = _next(account, "rotate", by, now, **fields)
    if has_expired or (account.kind == "person" and not overlap):
        return _demoted(after)
    return _tightened(after) if makers != account.makers or _may_have_expired(account, now) else after


def changed(account: Account, roles_before: tuple[str, ...], by: str, now: int, **fields: Any) -> Account:
    """`fields` are its `roles`, its `expires_at` or both. What an expiry has ended stays ended if it is extended."""
    after = _next(account, "change", by, now, **fields)
    if not holds(account.expires_at, now) or not set(roles_before) <= set(fields.get("roles", roles_before)):
        return _demoted(after)
    return _tightened(after) if _may_have_expired(account, now) else after


def revoked(account: Account, by: str, now: int) -> Account:
    return _demoted(_next(account, "revoke", by, now, revoked=True, secrets=(), listed_until=0))


def reencrypted(account: Account, cipher: Cipher, by: str, now: int) -> Account | None:
    """With its keys under the newest signing key, or None if they already are."""

    def renewed(secret: Secret) -> Secret:
        key = secret.encrypted and decrypted_key(cipher, secret.encrypted, account.name)
        return replace(secret, encrypted=encrypted_key(cipher, key, account.name)) if key else secret

    secrets = tuple(map(renewed, account.secrets))
    return None if secrets == account.secrets else _next(account, "reencrypt", by, now, secrets=secrets)


def restored(logged: Account, witnessed: int, by: str, now: int) -> Account:
    """From the audit log, which has no secrets. A later change that it lacks may have been a revocation."""
    after = _next(logged, "restore", by, now, version=max(now, logged.version + 1, witnessed + 1), secrets=())
    return _demoted(replace(after, revoked=True, listed_until=0) if witnessed > logged.version else after)


def _next(account: Account, change: Change, by: str, now: int, **fields: Any) -> Account:
    return replace(account, **{"change": change, "version": account.version + 1, "at": now, "by": by} | fields)


def _makers(account: Account, directory: Directory, by: str) -> tuple[str, ...]:
    """None is ever dropped, so that whoever holds a token cannot clear the list by rotating it."""
    if account.kind == "agent":
        return ()
    return tuple(sorted({*account.makers, by, *directory.makers_of(by)} - {account.name}))


def _may_have_expired(account: Account, now: int) -> bool:
    """Another process may already count it as expired, and `Directory.version` must never fall."""
    return not holds(account.expires_at, now + _CLOCKS_DIFFER_MS)


def _tightened(account: Account) -> Account:
    return replace(account, tightenings=account.tightenings + 1)


def _demoted(account: Account) -> Account:
    return _tightened(replace(account, demoted_at=max(account.at, account.demoted_at)))
