"""Team policies in a recovery. The audit log knows that one was published, even if `checkpoints` is lost too."""

from signoff.schemas.control_records import OPERATIONS, policy_key
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.checkpoints import CONTROL, Checkpoint
from signoff.streams.control import Control
from signoff.streams.kafka.follower import Follower


async def witness_team_policies(control: Control) -> None:
    """One that `control` no longer holds then counts as lost, and its team stays halted until it publishes again."""
    log, mark = Follower(control.cluster, Topic.AUDIT, 0), OPERATIONS.encode()
    async for record in log.read_once(lambda each: mark in (each.value or b"")):
        envelope = ENVELOPE.decode(record.value)
        if envelope.agent == OPERATIONS and envelope.team and envelope.type.endswith("_policy"):
            # A setting's version is never below its time.
            control.checkpoints.note(CONTROL, policy_key(envelope.team), Checkpoint(version=envelope.history[0].at))
    await control.checkpoints.write()
