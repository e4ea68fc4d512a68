"""Accounts in a recovery and a reseal: restoring them from the audit log, and encrypting their keys again."""

import json

import msgspec

from signoff.processors import account_changes
from signoff.schemas.accounts import is_account_key
from signoff.schemas.control_records import OPERATIONS, Account
from signoff.schemas.errors import UserError
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.checkpoints import CONTROL
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.kafka.follower import Follower


async def restore_accounts(control: Control, by: str) -> list[str]:
    """Writes back each account that `control` has lost, or holds an old version of. Returns what is left to do."""
    logged, snapshot = await _logged(control), await control.refresh()
    held, witnesses, restored = snapshot.directory.accounts.by_key, control.checkpoints.of(CONTROL), []
    for key in sorted({*logged, *filter(is_account_key, snapshot.missing)}):
        kind, name = key.split(" ")
        known = [held.get(key), logged.get(key), account_changes.untouched(kind, name)]  # type: ignore[arg-type]
        latest = max(filter(None, known), key=lambda each: each.version)
        if key in snapshot.missing or latest is not held.get(key):
            witnessed = witnesses[key].version if key in witnesses else 0
            restored.append(account_changes.restored(latest, witnessed, by, now_ms()))
    if not await control.swap(*restored):
        raise UserError("an admin changed an agent or a person meanwhile; run this again")
    keyless = [each.key for each in restored if not each.revoked and each.listed_until is not None]
    if not keyless:
        return []
    names = ", ".join(keyless[:10]) + (f" and {len(keyless) - 10} more" if len(keyless) > 10 else "")
    return [f"the keys and tokens of {names} were lost; `signoff agents rotate` and `people rotate` make new ones"]


async def reencrypt_keys(control: Control, by: str) -> None:
    """So that the earlier signing key can be dropped."""
    while True:
        directory, changed = (await control.refresh()).directory, []
        for key, account in directory.accounts.by_key.items():
            again = account_changes.reencrypted(account, control.cluster.cipher, by, now_ms())
            if again and key not in directory.lost:
                changed.append(again)
        if await control.swap(*changed):
            return


async def _logged(control: Control) -> dict[str, Account]:
    """The latest version of each account in the audit log. Operations are all on its first partition."""
    latest: dict[str, Account] = {}
    log, mark = Follower(control.cluster, Topic.AUDIT, 0), OPERATIONS.encode()
    async for record in log.read_once(lambda each: mark in (each.value or b"")):
        envelope = ENVELOPE.decode(record.value)
        if envelope.agent == OPERATIONS and envelope.type.endswith(("_agent", "_person")):
            made = {"at": envelope.history[0].at, "by": envelope.history[0].actor}
            account = msgspec.convert(json.loads(envelope.proposal)["args"] | made, Account)
            if account.key not in latest or account.version > latest[account.key].version:
                latest[account.key] = account
    return latest
