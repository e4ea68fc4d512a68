"""`signoff audit`: checking the log, and going on after it was damaged."""

import getpass
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from signoff.cli.api import Api, api_for, with_api
from signoff.cli.files import read_text, writing_whole
from signoff.cli.options import FILE, config_option, json_option
from signoff.cli.output import say, say_json
from signoff.schemas.errors import UserError

if TYPE_CHECKING:
    from signoff.schemas.envelope import Envelope
    from signoff.streams.audit.saved_checkpoint import SavedCheckpoint
    from signoff.streams.control import Control
    from signoff.streams.runtime.mirror import Mirror

T = TypeVar("T")

_WORTH_A_BAR = 20_000


@click.group()
def audit() -> None:
    """Check, search and export the audit log."""


@audit.command()
@click.option(
    "--checkpoint",
    type=FILE,
    help="One that was saved earlier. It shows a loss even if the checkpoints topic was lost too.",
)
@click.option("--save", type=FILE, help="If the log is intact, save a checkpoint here. Keep it outside Kafka.")
@config_option
@json_option
def verify(checkpoint: Path | None, save: Path | None, config_path: Path, as_json: bool) -> None:
    """Check every compacted topic against its signatures, seals and checkpoints. Exits 0 only if all are intact.

    It needs the signing key, and records what it finds. With only a token and no configuration, it is `audit status`.
    """
    if has_token() and is_left_out(config_path) and not (checkpoint or save):
        say("With only a token, nothing is checked now. This is the last result on record.", err=True)
        with api_for(None, config_path) as api:
            _say_verification(api, as_json)
        return

    import msgspec

    from signoff.cli import deployment

    earlier = _read_checkpoint(checkpoint) if checkpoint else []
    reached = deployment.run(_verify(config_path, earlier, as_json))
    if not reached:
        raise SystemExit(1)
    if save:
        with writing_whole(save) as file:
            file.write(msgspec.json.format(msgspec.json.encode(reached)).decode())


@audit.command()
@with_api
def status(api: Api, as_json: bool) -> None:
    """Show who last ran `audit verify`, when, and what it found. Exits 0 only if the log was intact."""
    _say_verification(api, as_json)


@audit.command()
@click.option(
    "--partition", "partitions", type=click.IntRange(0), multiple=True, help="Only this one; may be repeated."
)
@click.option("--reason", required=True, help="Kept with your name, and shown by `verify` from then on.")
@config_option
def reseal(partitions: tuple[int, ...], reason: str, config_path: Path) -> None:
    """Accept the compacted topics as they are now, and have all that they hold signed and sealed again."""
    from signoff.cli import deployment
    from signoff.streams.audit import recovery

    async def work() -> None:
        async with reading_the_log(config_path, every_sealed_topic=True) as (control, progress):
            count = control.cluster.partitions
            if unknown := [partition for partition in partitions if partition >= count]:
                raise UserError(f"there is no partition {unknown[0]}: the log has {count}, from 0")
            damage = await recovery.reseal(control, partitions or range(count), _user(), reason, progress)
        say(*(f"Accepted: {flaw}" for flaw in damage), fg="yellow")
        say("Ordered. Running workers do it now; `signoff audit verify` passes once they have finished.")

    deployment.run(work())


@audit.command()
@click.option("--reason", required=True, help="Kept with your name in the audit log.")
@config_option
def recover(reason: str, config_path: Path) -> None:
    """Go on after a topic was lost or rolled back. Everything starts halted, and limits count as spent."""
    from signoff.cli import deployment
    from signoff.schemas.control_records import REVIEWER
    from signoff.streams.audit import recovery
    from signoff.streams.kafka import topics

    async def work() -> None:
        async with deployment.connected(deployment.load_config(config_path)) as cluster:
            await topics.create_missing(cluster)
        async with reading_the_log(config_path, every_sealed_topic=True, setting_up=True) as (control, progress):
            await topics.check_settings(control.cluster)
            damage = await recovery.recover(control, _user(), reason, progress)
            doubts = [f"{halt.scope}: {halt.reason}" for halt in control.snapshot.halts if not halt.version]
            if REVIEWER in control.snapshot.missing:
                doubts.append("the AI reviewer: its setting was lost; run `signoff reviewer restore`")
        say(*(f"Accepted: {flaw}" for flaw in damage), fg="yellow")
        say(*(f"Still to do, for {doubt}" for doubt in doubts), fg="yellow")
        say("Everything is halted, and every limit counts as spent for one window.")
        say("Each gate writes back the lost envelopes that its disk or the queue still has.")
        say("What was cleared and cannot be accounted for ends in_doubt. Check those, then run `signoff resume`.")

    deployment.run(work())


def has_token() -> bool:
    return bool(os.environ.get("SIGNOFF_TOKEN"))


def is_left_out(config_path: Path) -> bool:
    """Whether there is no configuration, and none was named. A misspelt name is an error."""
    source = click.get_current_context().get_parameter_source("config_path")
    return source is click.core.ParameterSource.DEFAULT and not config_path.exists()


@asynccontextmanager
async def reading_the_log(
    config_path: Path, *, every_sealed_topic: bool = False, setting_up: bool = False
) -> AsyncIterator[tuple["Control", Callable[[int], None]]]:
    """The settings, and a function that moves a progress bar on by some offsets."""
    from rich.console import Console
    from rich.progress import Progress

    from signoff.cli import deployment
    from signoff.schemas.topics import Topic
    from signoff.streams.control import following_control
    from signoff.streams.runtime.mirror import SEALED

    async with (
        deployment.connected(deployment.load_config(config_path)) as cluster,
        following_control(cluster, setting_up=setting_up) as control,
    ):
        read = SEALED if every_sealed_topic else [Topic.AUDIT]
        total = sum((await cluster.ends(tp for topic in read for tp in cluster.every_partition(topic))).values())
        terminal = Console(stderr=True)
        hidden = not terminal.is_terminal
        with Progress(console=terminal, transient=True, disable=hidden, redirect_stdout=False) as bar:
            task = bar.add_task("Reading the audit log", total=total)
            yield control, lambda offsets: bar.advance(task, offsets)


def every_envelope(config_path: Path, wanted: Callable[["Envelope"], bool]) -> Iterator["Envelope"]:
    """The latest envelope of each wanted action, oldest first. The whole log is checked before any is given."""
    from signoff.cli import deployment
    from signoff.schemas.serde.codec import ENVELOPE
    from signoff.schemas.topics import Topic
    from signoff.streams.runtime.mirror import copy_of

    async def copy(stack: ExitStack) -> list["Mirror"]:
        async with reading_the_log(config_path) as (control, progress):
            if control.cluster.name(Topic.AUDIT) in control.snapshot.lost_topics:
                raise UserError(control.snapshot.loss)
            partitions = range(control.cluster.partitions)
            mirrors = [stack.enter_context(copy_of(control, Topic.AUDIT, partition)) for partition in partitions]
            for mirror in mirrors:
                await mirror.catch_up(progress)
            return mirrors

    with ExitStack() as stack:
        mirrors = deployment.run(copy(stack)) or []
        found = [
            (envelope.history[0].at, entry.key, partition)
            for partition, mirror in enumerate(mirrors)
            for entry in _with_progress(mirror.entries(), mirror.seal.tally.count, f"Searching partition {partition}")
            if wanted(envelope := ENVELOPE.decode(entry.value or b""))
        ]
        for _, key, partition in _with_progress(sorted(found), len(found), "" if sys.stdout.isatty() else "Writing"):
            yield ENVELOPE.decode(mirrors[partition].value(key) or b"")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def _with_progress(items: Iterable[T], count: int, label: str) -> Iterator[T]:
    hidden = not (label and count > _WORTH_A_BAR and sys.stderr.isatty())
    with click.progressbar(items, count, label, hidden=hidden, file=sys.stderr, update_min_steps=1000) as bar:
        yield from bar


async def _verify(config_path: Path, earlier: list["SavedCheckpoint"], as_json: bool) -> list["SavedCheckpoint"] | None:
    from aiokafka.errors import KafkaError

    from signoff.schemas.times import iso_time
    from signoff.streams.audit.verification import record, verify_topics
    from signoff.streams.clock import now_ms

    async with reading_the_log(config_path, every_sealed_topic=True) as (control, progress):
        began_at = now_ms()
        reached, flaws = await verify_topics(control, earlier, progress)
        try:
            await record(control, _user(), began_at, reached, flaws, against_saved=bool(earlier))
        except (KafkaError, TimeoutError) as error:
            say(f"The result could not be recorded for `audit status`: {type(error).__name__}", err=True, fg="yellow")
    for each in reached:
        report = {"topic": each.topic, "partition": each.partition, "intact": True, "envelopes": each.envelopes}
        line = f"{each.topic}, partition {each.partition}: intact, envelopes: {each.envelopes}"
        say_json(report) if as_json else say(line, fg="green")
    for broken in flaws:
        topic, partition = broken.tp
        report = {"topic": topic, "partition": partition, "intact": False, "flaw": broken.flaw}
        say_json(report) if as_json else say(f"{topic}, partition {partition}: BROKEN: {broken.flaw}", fg="red")
    if order := control.snapshot.reseal:
        done = {"reseal": "resealed", "adopt": "adopted", "recover": "recovered"}[order.cause]
        say(f"Last {done} by {order.by} at {iso_time(order.at)}: {order.reason}", err=True)
    return None if flaws else reached


def _say_verification(api: Api, as_json: bool) -> None:
    found = api.read("/v1/audit/verification")["verification"]
    if found is None:
        raise UserError("no verification is on record; somebody with the signing key must run `signoff audit verify`")
    if as_json:
        say_json(found)
    else:
        count = f" ({found['envelopes']} envelopes)" if found["intact"] and "envelopes" in found else ""
        saved = ", also against a saved checkpoint" * found["against_saved_checkpoint"]
        say(
            f"The log was {'intact' if found['intact'] else 'BROKEN'}{count}.", fg="green" if found["intact"] else "red"
        )
        say(*found.get("flaws", ()), fg="red")
        say(f"Verified by {found['by']} at {found['at']}{saved}. It covers all written before {found['covers_until']}.")
    if not found["intact"]:
        raise SystemExit(1)


def _read_checkpoint(path: Path) -> list["SavedCheckpoint"]:
    import msgspec

    from signoff.streams.audit.saved_checkpoint import SavedCheckpoint

    try:
        if checkpoint := msgspec.json.decode(read_text(path), type=list[SavedCheckpoint]):
            return checkpoint
        raise UserError(f"{path} is an empty checkpoint")
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is not a checkpoint from `signoff audit verify --save`: {error}") from None
