"""`signoff audit search`, `export` and `erase`. They read the sealed log itself, not the console's view of it."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from signoff import Refused
from signoff.cli.api import Api, Json, with_api
from signoff.cli.audit import every_envelope
from signoff.cli.options import config_option, json_option, reason_option
from signoff.cli.output import say, say_json
from signoff.exchanges import action_path
from signoff.schemas.errors import UserError

if TYPE_CHECKING:
    from signoff.schemas.envelope import Envelope

_PREVIEWED = 20


def _filter_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--until", metavar="TIME", help="Proposed before this time."),
        click.option("--since", metavar="TIME", help="Proposed since: 2027-01-31T09:00:00Z, or a span such as 12h."),
        click.option("--text", help="Holds this text anywhere, in any case."),
        click.option("--actor", metavar="NAME", help="This person or agent is in its history."),
        click.option("--target", metavar="ID", help="Acts on this record."),
        click.option("--rule", metavar="ID", help="This rule matched."),
        click.option("--label", multiple=True, metavar="NAME=VALUE", help="With this label; if repeated, with all."),
        click.option("--type", metavar="PATTERN", help="Of this type; * matches anything."),
        click.option("--agent", multiple=True, metavar="NAME", help="Of this agent; if repeated, of any."),
        click.option("--status", multiple=True, metavar="STATUS", help="In this status; if repeated, in any."),
    ):
        command = option(command)
    return command


@click.command()
@_filter_options
@config_option
@json_option
def search(config_path: Path, as_json: bool, **filters: Any) -> None:
    """List the actions that match, oldest first. Halts and publications are there too, as type signoff.*."""
    count = 0
    for envelope in _matching(config_path, filters):
        count += 1
        click.echo(_json_line(envelope)) if as_json else say(_line(envelope))
    say(f"{count} found.", err=True)


@click.command()
@_filter_options
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: by the file's name, or jsonl]")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]")
@config_option
@json_option
def export(form: str | None, output: Path | None, config_path: Path, as_json: bool, **filters: Any) -> None:
    """Write the envelopes that match, oldest first: whole as JSON Lines, or as CSV that is safe in a spreadsheet."""
    from signoff.processors.searching import COLUMNS, csv_row

    as_csv = form == "csv" or (form is None and output is not None and output.suffix.lower() == ".csv")
    count = 0
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    with _writing(output, "utf-8-sig" if as_csv and output else "utf-8") as file:
        rows = csv.writer(file)
        if as_csv:
            rows.writerow(COLUMNS)
        for envelope in _matching(config_path, filters):
            count += 1
            rows.writerow(csv_row(envelope)) if as_csv else file.write(_json_line(envelope) + "\n")
    say(f"{count} exported.", err=True)


@click.command()
@click.argument("action_ids", metavar="[ID]...", nargs=-1)
@_filter_options
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@reason_option
@json_option
@with_api
def erase(
    api: Api, action_ids: tuple[str, ...], dry_run: bool, yes: bool, reason: str, as_json: bool, **filters: Any
) -> None:
    """Erase the content of some actions, for good. Digests, decisions and times stay. Takes the operator role."""
    from signoff.schemas.codec import ENVELOPE
    from signoff.schemas.control import OPERATIONS

    if bool(action_ids) == any(value not in (None, ()) for value in filters.values()):
        raise click.UsageError("give either IDs or filters")
    if action_ids:
        found = (api.read(action_path(action_id)) for action_id in action_ids)
    else:
        config_path = click.get_current_context().params["config_path"]
        found = (ENVELOPE.as_json(envelope) for envelope in _matching(config_path, filters))
    fields = ("id", "status", "agent", "type", "digest")
    chosen = [{name: e[name] for name in fields} for e in found if not e["erased"] and e["agent"] != OPERATIONS]

    if as_json and dry_run:
        for item in chosen:
            say_json(item)
    say(*("  ".join(item[name] for name in fields[:-1]) for item in chosen[:_PREVIEWED]), err=as_json)
    say(f"{len(chosen)} to erase. An erased action cannot be undone or read again.", err=as_json)
    if dry_run or not chosen:
        return
    if not yes and not sys.stdin.isatty():
        raise UserError(f"nothing was erased; pass --yes to erase these {len(chosen)}")
    if yes or click.confirm("Erase them?", abort=True, err=True):
        _erase_each(api, chosen, reason, as_json)


def _erase_each(api: Api, chosen: list[Json], reason: str, as_json: bool) -> None:
    def erase_one(item: Json) -> Json:
        try:
            api.post(action_path(item["id"], "erase"), digest=item["digest"], reason=reason)
        except Refused as error:
            if error.status != 409:
                raise
            return {"id": item["id"], "erased": False, "reason": error.detail}
        return {"id": item["id"], "erased": True}

    kept = []
    with (
        ThreadPoolExecutor(32) as pool,
        click.progressbar(
            pool.map(erase_one, chosen), len(chosen), file=sys.stderr, hidden=not sys.stderr.isatty()
        ) as bar,
    ):
        for result in bar:
            if as_json:
                say_json(result)
            if not result["erased"]:
                kept.append(f"{result['id']} was kept: {result['reason']}")
    say(*kept, f"{len(chosen) - len(kept)} erased.", err=as_json)
    if kept:
        raise SystemExit(1)


def _matching(config_path: Path, filters: Json) -> Iterator["Envelope"]:
    from signoff.processors.searching import Query
    from signoff.schemas.documents import did_you_mean
    from signoff.schemas.envelope import Status
    from signoff.schemas.times import parse_moment
    from signoff.streams.clock import now_ms

    for name, given in filters.items():
        for value in given if isinstance(given, tuple) else [given]:
            if value == "":  # an unset shell variable must not widen it
                raise click.UsageError(f"--{name} is empty")
            if name == "label" and "=" not in value:
                raise click.UsageError("--label should be NAME=VALUE")
            if name == "status" and value not in list(Status):
                raise click.UsageError(f"--status {value} is unknown. {did_you_mean(value, list(Status))}")
    for name in ("since", "until"):
        try:
            filters[name] = filters[name] and parse_moment(filters[name], now_ms())
        except ValueError as error:
            raise click.UsageError(f"--{name} {error}") from None
    return every_envelope(config_path, Query(**filters).matches)


@contextmanager
def _writing(output: Path | None, encoding: str) -> Iterator[TextIO]:
    """A file appears only once it is whole, and only its owner can read it."""
    if output is None:
        file = io.TextIOWrapper(sys.stdout.buffer, encoding, newline="")
        yield file
        file.detach()
        return
    draft = output.with_name(f"{output.name}.partial")
    try:
        draft.touch(0o600)
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)


def _json_line(envelope: "Envelope") -> str:
    from signoff.schemas.codec import ENVELOPE

    return ENVELOPE.encode(envelope, "json").decode()


def _line(envelope: "Envelope") -> str:
    from signoff.schemas.times import iso_time

    first, people = envelope.history[0], ", ".join(approval.approver for approval in envelope.approvals)
    columns = (iso_time(first.at), envelope.id, envelope.status, first.actor, envelope.type, envelope.reason)
    return "  ".join(columns) + (f"  (approved by {people})" if people else "")
