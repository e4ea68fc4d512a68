"""`signoff doctor`."""

from pathlib import Path

import click

from signoff.cli.options import config_option, json_option
from signoff.cli.output import say, say_json
from signoff.cli.serve import ROLES

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@click.command()
@click.argument("roles", nargs=-1, type=click.Choice((*ROLES, "operator")))
@config_option
@json_option
def doctor(roles: tuple[str, ...], config_path: Path, as_json: bool) -> None:
    """Check what some roles need, or all, and say how to fix what is wrong. It writes to no topic and no target."""
    from signoff.cli import deployment
    from signoff.cli.doctor.checks import check_up

    async def work() -> bool:
        healthy = True
        async for result in check_up(config_path, roles):
            healthy = healthy and result.state != "failed"
            if as_json:
                say_json(result._asdict())
                continue
            first, *more = result.detail.splitlines()
            say(f"{result.state:<8} {result.check:<9} {first}", fg=_COLOURS[result.state])
            say(*(f"{'':<18} {line}" for line in more))
        return healthy

    if not deployment.run(work()):
        raise SystemExit(1)
