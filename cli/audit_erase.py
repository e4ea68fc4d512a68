"""`signoff audit erase`."""

import json
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from signoff import Refused
from signoff.cli.api import Api, Json, with_api
from signoff.cli.audit_search import matching
from signoff.cli.options import filter_options, given, json_option, reason_option, yes_option
from signoff.cli.output import confirm, say, say_json
from signoff.exchanges import action_path

_PREVIEWED = 20


@click.command()
@click.argument("action_ids", metavar="[ID]...", nargs=-1)
@filter_options()
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@yes_option
@reason_option
@json_option
@with_api
def erase(
    api: Api, action_ids: tuple[str, ...], dry_run: bool, yes: bool, reason: str, as_json: bool, **filters: Any
) -> None:
    """Erase the content of some actions, for good. Digests, decisions and times stay. Takes the operator role."""
    from signoff.processors.gate.erasure import why_not
    from signoff.schemas.codec import ENVELOPE
    from signoff.schemas.control import OPERATIONS
    from signoff.schemas.envelope import Envelope

    if bool(action_ids) == bool(given(filters)):
        raise click.UsageError("give either IDs or filters")
    found: Iterable[Envelope]
    if action_ids:
        found = map(ENVELOPE.decode, (json.dumps(api.read(action_path(name))).encode() for name in action_ids))
    else:
        found = matching(click.get_current_context().params["config_path"], filters)
    fields = ("id", "status", "agent", "type", "digest")
    chosen: list[Json] = [
        {name: getattr(envelope, name) for name in fields} | {"kept_because": why_not(envelope)}
        for envelope in found
        if not envelope.erased and envelope.agent != OPERATIONS
    ]

    if as_json and dry_run:
        for item in chosen:
            say_json(item)
    for item in chosen[:_PREVIEWED]:
        kept = [f"will be kept: {item['kept_because']}"] if item["kept_because"] else []
        say("  ".join([*(item[name] for name in fields[:-1]), *kept]), err=as_json)
    erasable = sum(not item["kept_because"] for item in chosen)
    say(f"{erasable} to erase." + " An erased action cannot be undone or read again." * bool(erasable), err=as_json)
    if dry_run or not chosen:
        return
    if not yes:
        confirm("erase", erasable)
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
