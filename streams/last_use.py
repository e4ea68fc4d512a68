"""When each agent and person was last seen. It is kept on `checkpoints`, where the highest value of a key wins."""

from signoff.schemas.accounts import Kind
from signoff.streams.checkpoints import USED, Checkpoint, Checkpoints

PRECISION_MS = 600_000  # so that a name costs one record in this time, however busy it is
_PROVIDER = "oidc "


def note_use(checkpoints: Checkpoints, kind: Kind, name: str, now: int) -> None:
    known = checkpoints.of(USED).get(key := f"{kind} {name}")
    if known is None or now - known.version >= PRECISION_MS:
        checkpoints.note(USED, key, Checkpoint(version=now))


def last_used_at(checkpoints: Checkpoints, kind: Kind, name: str) -> int | None:
    return known.version if (known := checkpoints.of(USED).get(f"{kind} {name}")) else None


def note_sign_in(checkpoints: Checkpoints, person: str, roles: tuple[str, ...], now: int) -> None:
    """Somebody signed in by OIDC. Admins can then list and revoke them, and nobody can add their name."""
    checkpoints.note(USED, _PROVIDER + person, Checkpoint(version=now, stamp=" ".join(roles)))


def roles_at_sign_in(checkpoints: Checkpoints, person: str) -> tuple[str, ...]:
    return tuple(known.stamp.split()) if (known := checkpoints.of(USED).get(_PROVIDER + person)) else ()


def signed_in(checkpoints: Checkpoints) -> list[str]:
    return [key.removeprefix(_PROVIDER) for key in checkpoints.of(USED) if key.startswith(_PROVIDER)]
