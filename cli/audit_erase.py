"""`signoff audit erase`."""

import sys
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
    from signoff.schemas.codec import ENVELOPE
    from signoff.schemas.control import OPERATIONS

    if bool(action_ids) == bool(given(filters)):
        raise click.UsageError("give either IDs or filters")
    if action_ids:
        found = (api.read(action_path(action_id)) for action_id in action_ids)
    else:
        config_path = click.get_current_context().params["config_path"]
        found = (ENVELOPE.as_json(envelope) for envelope in matching(config_path, filters))
    fields = ("id", "status", "agent", "type", "digest")
    chosen = [{name: e[name] for name in fields} for e in found if not e["erased"] and e["agent"] != OPERATIONS]

    if as_json and dry_run:
        for item in chosen:
            say_json(item)
    say(*("  ".join(item[name] for name in fields[:-1]) for item in chosen[:_PREVIEWED]), err=as_json)
    say(f"{len(chosen)} to erase. An erased action cannot be undone or read again.", err=as_json)
    if dry_run or not chosen:
        return
    if not yes:
        confirm("erase", len(chosen))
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
