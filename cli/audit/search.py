"""`signoff audit search` and `export`. They read the sealed log itself, not the console's view of it."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from signoff.cli.api import Json
from signoff.cli.audit.commands import every_envelope
from signoff.cli.files import writing_whole
from signoff.cli.options import FILE, config_option, filter_options, json_option
from signoff.cli.output import say

if TYPE_CHECKING:
    from signoff.schemas.envelope import Envelope


@click.command()
@filter_options()
@config_option
@json_option
def search(config_path: Path, as_json: bool, **filters: Any) -> None:
    """List the actions that match, oldest first. Halts and publications are there too, as type signoff.*."""
    count = 0
    for envelope in matching(config_path, filters):
        count += 1
        click.echo(_json_line(envelope)) if as_json else say(_line(envelope))
    say(f"{count} found.", err=True)


@click.command()
@filter_options()
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: by the file's name, or jsonl]")
@click.option("--output", "-o", type=FILE, help="[default: standard output]")
@config_option
@json_option
def export(form: str | None, output: Path | None, config_path: Path, as_json: bool, **filters: Any) -> None:
    """Write the envelopes that match, oldest first: whole as JSON Lines, or as CSV that is safe in a spreadsheet."""
    from signoff.processors.audit.csv_export import COLUMNS, csv_row

    as_csv = form == "csv" or (form is None and output is not None and output.suffix.lower() == ".csv")
    count = 0
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    with writing_whole(output, "utf-8-sig" if as_csv and output else "utf-8") as file:
        rows = csv.writer(file)
        if as_csv:
            rows.writerow(COLUMNS)
        for envelope in matching(config_path, filters):
            count += 1
            rows.writerow(csv_row(envelope)) if as_csv else file.write(_json_line(envelope) + "\n")
    say(f"{count} exported.", err=True)


def matching(config_path: Path, filters: Json) -> Iterator["Envelope"]:
    from signoff.processors.audit.filter import Filter
    from signoff.schemas.envelope import Status
    from signoff.schemas.times import parse_moment
    from signoff.schemas.yaml_loader import did_you_mean
    from signoff.streams.clock import now_ms

    if any("=" not in label for label in filters["label"]):
        raise click.UsageError("--label should be NAME=VALUE")
    for status in filters["status"]:
        if status not in list(Status):
            raise click.UsageError(f"--status {status} is unknown. {did_you_mean(status, list(Status))}")
    for name in ("since", "until"):
        try:
            filters[name] = filters[name] and parse_moment(filters[name], now_ms())
        except ValueError as error:
            raise click.UsageError(f"--{name} {error}") from None
    return every_envelope(config_path, Filter(**filters, operations=True).matches)


def _json_line(envelope: "Envelope") -> str:
    from signoff.processors.old_values import as_shown
    from signoff.schemas.serde.codec import ENVELOPE

    return ENVELOPE.encode(as_shown(envelope), "json").decode()


def _line(envelope: "Envelope") -> str:
    from signoff.schemas.times import iso_time

    first, people = envelope.history[0], ", ".join(approval.approver for approval in envelope.approvals)
    columns = (iso_time(first.at), envelope.id, envelope.status, first.actor, envelope.type, envelope.reason)
    return "  ".join(columns) + (f"  (approved by {people})" if people else "")
