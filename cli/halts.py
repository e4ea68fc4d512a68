"""The stop button: `halt` and `resume`."""

import sys
from collections.abc import Callable
from typing import Any

import click

from signoff.cli.api import Api, with_api
from signoff.cli.options import json_option, reason_option
from signoff.cli.output import say, say_json

_KINDS = ("agent", "type", "connector")


def _scope_options(command: Callable[..., None]) -> Callable[..., None]:
    for kind in reversed(_KINDS):
        command = click.option(f"--{kind}", help=f"Only this {kind}; * matches anything.")(command)
    return command


@click.command()
@_scope_options
@reason_option
@json_option
@with_api
def halt(api: Api, reason: str, as_json: bool, **scope: Any) -> None:
    """Start no more calls: for everything, or for one agent, type or connector. Undo still works."""
    halted = api.post("/v1/halt", reason=reason, **scope)
    say_json(halted) if as_json else say(f"Halted {halted['scope']}. Cleared actions wait, and can expire.")


@click.command()
@_scope_options
@click.option("--reject", is_flag=True, help="Reject what the halt holds, in place of releasing it.")
@click.option("--dry-run", is_flag=True, help="Only show what is held.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@reason_option
@json_option
@with_api
def resume(api: Api, reject: bool, dry_run: bool, yes: bool, reason: str, as_json: bool, **scope: Any) -> None:
    """Show what a halt holds, then release or reject it."""
    halts = api.read("/v1/halts")["items"]
    mine = [halt for halt in halts if all(halt.get(kind) == scope[kind] for kind in _KINDS)]
    for halt in (mine or halts) if dry_run else mine:
        if as_json:
            say_json(halt)
            continue
        say(f"{halt['scope']}: halted by {halt['by']} at {halt['at']}. {halt['reason']}".rstrip(), bold=True)
        say(*(f"  {held['id']}  {held['agent']}  {held['type']}" for held in halt["sample"]))
        say(f"{halt['held']}{' or more' if halt['held_more'] else ''} held.")
    if dry_run:
        return
    if mine and mine[0]["held"] and not yes and sys.stdin.isatty():
        click.confirm("Reject them?" if reject else "Release them?", abort=True, err=True)
    resumed = api.post("/v1/resume", held="reject" if reject else "release", reason=reason, **scope)
    if as_json:
        say_json(resumed)
    else:
        say(f"Resumed {resumed['scope']}.", *(f"Still halted: {halt['scope']}" for halt in halts if halt not in mine))
