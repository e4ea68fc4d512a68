"""`signoff dead-letter list` and `replay`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from signoff.cli.options import config_option, json_option, together
from signoff.cli.output import say, say_json
from signoff.schemas.errors import InvalidProposal, UserError

if TYPE_CHECKING:
    from signoff.config.settings import Config
    from signoff.schemas.envelope import DeadLetter
    from signoff.streams.kafka.cluster import Cluster, Record
    from signoff.streams.schema_registry import Registry


@click.group("dead-letter")
def dead_letter() -> None:
    """Records that could not be accepted."""


_filters = together(
    click.option("--since", metavar="TIME", help="A time, or a span before now such as 12h."),
    click.option("--matching", metavar="TEXT", help="Only those whose reason has this text."),
)


@dead_letter.command("list")
@_filters
@config_option
@json_option
def list_letters(since: str | None, matching: str | None, config_path: Path, as_json: bool) -> None:
    """List them, oldest first. --json adds each record's text, with secrets masked."""
    from signoff.cli import deployment
    from signoff.schemas.serde.codec import DEAD_LETTER
    from signoff.schemas.times import iso_time

    async def work() -> None:
        async with _letters(config_path, since, matching) as (_, letters):
            for name, letter in letters.items():
                if as_json:
                    say_json({"id": name} | DEAD_LETTER.as_json(letter))
                else:
                    say(f"{name:<10} {iso_time(letter.at)}  {letter.reason}")
            if not letters:
                say("No dead letters match." if since or matching else "There are no dead letters.", err=True)

    deployment.run(work())


@dead_letter.command()
@click.argument("ids", nargs=-1)
@_filters
@click.option("--keyless", is_flag=True, help="Also proposals with no idempotency key, which can then run twice.")
@config_option
@json_option
def replay(
    ids: tuple[str, ...], since: str | None, matching: str | None, keyless: bool, config_path: Path, as_json: bool
) -> None:
    """Send proposals to the gate again, by their ids or a filter, once the cause is fixed.

    The agent's own bytes, headers and time are sent, so the gate checks its signature and its age afresh.
    """
    from signoff.cli import deployment

    if not (ids or since or matching):
        raise click.UsageError("name ids from `signoff dead-letter list`, or give --since or --matching")

    async def work() -> bool:
        async with _letters(config_path, since, matching) as (cluster, letters):
            if unknown := [name for name in ids if name not in letters]:
                raise UserError(f"no dead letter has the id {unknown[0]}; see `signoff dead-letter list`")
            chosen, all_sent = [letters[name] for name in dict.fromkeys(ids or letters)], True
            async for letter, sent, detail in _replay(deployment.load_config(config_path), cluster, chosen, keyless):
                name, all_sent = _id(cluster, letter), all_sent and sent
                if as_json:
                    say_json({"id": name, "replayed": sent, "detail": detail})
                else:
                    say(f"{name:<10} {detail if sent else f'not sent: {detail}'}", fg=None if sent else "red")
            if not chosen:
                say("No dead letters match.", err=True)
            return all_sent

    if not deployment.run(work()):
        raise SystemExit(1)


@asynccontextmanager
async def _letters(
    config_path: Path, since: str | None, matching: str | None
) -> AsyncIterator[tuple["Cluster", dict[str, "DeadLetter"]]]:
    from signoff.cli import deployment
    from signoff.schemas.times import parse_moment
    from signoff.streams.audit.dead_letters import every_letter
    from signoff.streams.clock import now_ms
    from signoff.streams.control import following_control

    try:
        start, text = parse_moment(since, now_ms()) if since else 0, (matching or "").casefold()
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--since") from None
    async with deployment.connected(deployment.load_config(config_path)) as cluster, following_control(cluster):
        found = [each async for each in every_letter(cluster) if each.at >= start and text in each.reason.casefold()]
        yield cluster, {_id(cluster, letter): letter for letter in sorted(found, key=lambda letter: letter.at)}


def _id(cluster: "Cluster", letter: "DeadLetter") -> str:
    place = f"{letter.partition}:{letter.offset}"
    return place if _is_of_a_proposal(cluster, letter) else f"{letter.topic}:{place}"


def _is_of_a_proposal(cluster: "Cluster", letter: "DeadLetter") -> bool:
    from signoff.schemas.topics import Topic

    return letter.topic == cluster.name(Topic.PROPOSED)


async def _replay(
    config: "Config", cluster: "Cluster", letters: list["DeadLetter"], keyless: bool
) -> AsyncIterator[tuple["DeadLetter", bool, str]]:
    from signoff.streams.audit.dead_letters import sources
    from signoff.streams.optional_registry import opened_registry

    for letter in letters:
        if not _is_of_a_proposal(cluster, letter):
            yield letter, False, "it is no proposal, and only our own roles may write to its topic"
    sent: dict[Any, str] = {}  # a replay that failed again is a second letter for the same record
    async with cluster.sending() as producer, opened_registry(config) as registry:
        async for letter, record in sources(cluster, [each for each in letters if _is_of_a_proposal(cluster, each)]):
            if record is None:
                yield letter, False, "Kafka no longer holds the record, so the agent must propose it again"
            elif obstacle := await _obstacle(cluster, registry, record, config.max_proposal_bytes, keyless):
                yield letter, False, obstacle
            else:
                if (same := (record.value, tuple(record.headers), record.timestamp)) not in sent:
                    # Never signed here: that would vouch for whoever wrote it.
                    copy = record.value, record.key, record.partition, max(0, record.timestamp), list(record.headers)
                    stored = await producer.send_and_wait(record.topic, *copy)
                    sent[same] = f"sent again as {stored.partition}:{stored.offset}, for the gate to judge"
                yield letter, True, sent[same]


async def _obstacle(
    cluster: "Cluster", registry: "Registry | None", record: "Record", max_bytes: int, keyless: bool
) -> str | None:
    from msgspec.structs import replace

    from signoff.processors.findings import mask_secrets
    from signoff.schemas.serde.confluent import Framed, framing_of
    from signoff.schemas.serde.console_records import decrypt_proposal
    from signoff.schemas.serde.proposal import decode_proposal
    from signoff.schemas.signing import BadSignature
    from signoff.schemas.topics import Topic

    with suppress(BadSignature):
        cluster.verify(Topic.PROPOSED, record)
        record = replace(record, value=decrypt_proposal(cluster.cipher, record.value))
    framing = framing_of(record.value, record.headers)
    decode = Framed(framing, await registry.look_up(framing)).decode if registry and framing else decode_proposal
    try:
        proposal = decode(record.value, max_bytes)
    except InvalidProposal as error:
        return f"it still cannot be read: {mask_secrets(str(error))}"
    if proposal.idempotency_key is None and not keyless:
        return "it has no idempotency key, so it could run twice; if it has not run, add --keyless"
    return None
