"""`signoff audit`: checking the log, and going on after it was damaged."""

import getpass
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from signoff.cli.files import read_text, writing_whole
from signoff.cli.options import FILE, config_option, json_option
from signoff.cli.output import say, say_json
from signoff.schemas.errors import UserError

if TYPE_CHECKING:
    from signoff.schemas.envelope import Envelope
    from signoff.streams.audit import Checkpoint, Mirror
    from signoff.streams.cluster import Cluster
    from signoff.streams.control import Control

T = TypeVar("T")

_WORTH_A_BAR = 20_000


@click.group()
def audit() -> None:
    """Check, search and export the audit log."""


@audit.command()
@click.option("--checkpoint", type=FILE, help="One that was saved earlier. It shows a tail that was cut off since.")
@click.option("--save", type=FILE, help="If the log is intact, save a checkpoint here. Keep it outside Kafka.")
@config_option
@json_option
def verify(checkpoint: Path | None, save: Path | None, config_path: Path, as_json: bool) -> None:
    """Check every envelope against its signature and its partition's seal. Exits 0 only on an intact log."""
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
@click.option(
    "--partition", "partitions", type=click.IntRange(0), multiple=True, help="Only this one; may be repeated."
)
@click.option("--reason", required=True, help="Kept with your name, and shown by `verify` from then on.")
@config_option
def reseal(partitions: tuple[int, ...], reason: str, config_path: Path) -> None:
    """Accept the log as it is now, and have the gate sign and seal every envelope again."""
    from signoff.cli import deployment
    from signoff.streams.reseal import order_reseal

    async def work() -> None:
        async with _opened(config_path) as (cluster, control):
            if unknown := [partition for partition in partitions if partition >= cluster.partitions]:
                raise UserError(f"there is no partition {unknown[0]}: the log has {cluster.partitions}, from 0")
            await order_reseal(cluster, control, partitions or range(cluster.partitions), getpass.getuser(), reason)
        say("Ordered. A running gate does it now; `signoff audit verify` passes once it has finished.")

    deployment.run(work())


@asynccontextmanager
async def _opened(config_path: Path) -> AsyncIterator[tuple["Cluster", "Control"]]:
    from signoff.cli import deployment
    from signoff.streams.control import following_control

    async with (
        deployment.connected(deployment.load_config(config_path)) as cluster,
        following_control(cluster) as control,
    ):
        yield cluster, control


@asynccontextmanager
async def reading_the_log(config_path: Path) -> AsyncIterator[tuple["Cluster", Callable[[int], None]]]:
    """The cluster, and a function that moves a progress bar on by some offsets."""
    from rich.console import Console
    from rich.progress import Progress

    from signoff.streams.config import Topic

    async with _opened(config_path) as (cluster, _):
        total = sum((await cluster.ends(cluster.every_partition(Topic.AUDIT))).values())
        terminal = Console(stderr=True)
        hidden = not terminal.is_terminal
        with Progress(console=terminal, transient=True, disable=hidden, redirect_stdout=False) as bar:
            task = bar.add_task("Reading the audit log", total=total)
            yield cluster, lambda offsets: bar.advance(task, offsets)


def every_envelope(config_path: Path, wanted: Callable[["Envelope"], bool]) -> Iterator["Envelope"]:
    """The latest envelope of each wanted action, oldest first. The whole log is checked before any is given."""
    from signoff.cli import deployment
    from signoff.schemas.codec import ENVELOPE
    from signoff.streams.audit import copy_of

    async def copy(stack: ExitStack) -> list["Mirror"]:
        async with reading_the_log(config_path) as (cluster, progress):
            mirrors = [stack.enter_context(copy_of(cluster, partition)) for partition in range(cluster.partitions)]
            for mirror in mirrors:
                await mirror.catch_up(progress)
            return mirrors

    with ExitStack() as stack:
        mirrors = deployment.run(copy(stack)) or []
        found = [
            (envelope.history[0].at, envelope.id.encode(), partition)
            for partition, mirror in enumerate(mirrors)
            for envelope in _with_progress(
                mirror.envelopes(), mirror.seal.tally.count, f"Searching partition {partition}"
            )
            if wanted(envelope)
        ]
        for _, key, partition in _with_progress(sorted(found), len(found), "" if sys.stdout.isatty() else "Writing"):
            yield ENVELOPE.decode(mirrors[partition].value(key) or b"")


def _with_progress(items: Iterable[T], count: int, label: str) -> Iterator[T]:
    hidden = not (label and count > _WORTH_A_BAR and sys.stderr.isatty())
    with click.progressbar(items, count, label, hidden=hidden, file=sys.stderr, update_min_steps=1000) as bar:
        yield from bar


async def _verify(config_path: Path, earlier: list["Checkpoint"], as_json: bool) -> list["Checkpoint"] | None:
    from signoff.schemas.times import iso_time
    from signoff.streams.audit import BrokenLog, copy_of
    from signoff.streams.config import Topic

    reached, reports = [], []
    async with reading_the_log(config_path) as (cluster, progress):
        topic = cluster.name(Topic.AUDIT)
        if earlier and [(each.topic, each.partition) for each in earlier] != cluster.every_partition(Topic.AUDIT):
            raise UserError(f"the checkpoint is not of the {cluster.partitions} partitions of {topic}")
        for partition in range(cluster.partitions):
            report: dict[str, object] = {"topic": topic, "partition": partition}
            landmarks = {name.encode() for name in earlier[partition].landmarks} if earlier else set()
            try:
                with copy_of(cluster, partition, only=landmarks) as mirror:
                    await mirror.catch_up(progress)
                    if mirror.awaits_reseal:
                        raise mirror.broken("a reseal was ordered, and the gate has not finished it")
                    if earlier:
                        mirror.check_against(earlier[partition])
                    reached.append(mirror.checkpoint())
                reports.append(report | {"intact": True, "envelopes": reached[-1].envelopes})
            except BrokenLog as error:
                reports.append(report | {"intact": False, "flaw": error.flaw})
    for report in reports:
        state = f"intact, envelopes: {report['envelopes']}" if report["intact"] else f"BROKEN: {report['flaw']}"
        line = f"{topic}, partition {report['partition']}: {state}"
        say_json(report) if as_json else say(line, fg="green" if report["intact"] else "red")
    if order := cluster.reseal:
        say(f"Last resealed by {order.by} at {iso_time(order.at)}: {order.reason}", err=True)
    return reached if len(reached) == len(reports) else None


def _read_checkpoint(path: Path) -> list["Checkpoint"]:
    import msgspec

    from signoff.streams.audit import Checkpoint

    try:
        if checkpoint := msgspec.json.decode(read_text(path), type=list[Checkpoint]):
            return checkpoint
        raise UserError(f"{path} is an empty checkpoint")
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is not a checkpoint from `signoff audit verify --save`: {error}") from None
