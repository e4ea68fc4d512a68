"""Storing policies on `control`: a gate's own file, and what people publish."""

from signoff.processors.policy import Policy
from signoff.processors.policy.publication import archived
from signoff.schemas.control_records import POLICY_FILE, PolicyText, archive_key, policy_key
from signoff.streams.control import Control


async def put_in_force(control: Control, text: PolicyText) -> None:
    await _archive(control, text.policy_version, text.name, text.text, text.by, text.team)
    await control.store(policy_key(text.team), text)


async def declare_file(control: Control, policy: Policy, text: str, name: str, *, needs_approval: bool) -> None:
    """A gate's own file applies only while no policy is published. Where changes need approval, only the first does."""
    snapshot, version = control.snapshot, policy.version
    if needs_approval and (snapshot.policy or snapshot.policy_problem):
        # The earlier file is declared again, so that it is restored if it is lost.
        files = [each for each in archived(snapshot.settings) if each.by == "signoff"]
        if (earlier := snapshot.get(POLICY_FILE, PolicyText) or (files[-1] if files else None)) is None:
            return
        if earlier.text != text:
            version, name, text = earlier.policy_version, earlier.name, earlier.text
    await _archive(control, version, name, text, "signoff", None)
    await control.declare(POLICY_FILE, PolicyText, policy_version=version, name=name, text=text)


async def _archive(control: Control, version: str, name: str, text: str, by: str, team: str | None) -> None:
    if archive_key(version) not in control.snapshot.settings:
        await control.publish(
            archive_key(version), PolicyText, by, policy_version=version, name=name, text=text, team=team
        )
