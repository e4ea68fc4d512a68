"""`signoff policy publish` and `versions`."""

from pathlib import Path
from urllib.parse import quote

import click

from signoff.cli.api import Api, with_api
from signoff.cli.files import read_text
from signoff.cli.options import FILE
from signoff.cli.output import say, say_json
from signoff.cli.policy.commands import configured_policy, load_and_warn, policy_option
from signoff.schemas.errors import UserError


@click.command()
@click.argument("file", type=FILE, required=False)
@policy_option
@with_api
def publish(api: Api, file: Path | None, policy_path: Path | None, as_json: bool) -> None:
    """Put a policy in force on every worker, with no restart. It must load and pass its own tests."""
    from signoff.processors.policy.examples import failed_tests

    path = file or policy_path or configured_policy(click.get_current_context().params["config_path"])
    policy = load_and_warn(text := read_text(path), path)
    if failed := failed_tests(policy):
        raise UserError("\n  ".join([f"{path} fails its own tests, so it is not published:", *failed]))
    published = api.post("/v1/policies", text=text, name=path.name)
    say_json(published) if as_json else say(f"Published {path} as version {published['policy_version']}.")


@click.command()
@click.argument("version", required=False)
@with_api
def versions(api: Api, version: str | None, as_json: bool) -> None:
    """List every version of the policy that has been in use, or print one."""
    if version:
        found = api.read(f"/v1/policies/{quote(version, safe='')}")
        say_json(found) if as_json else click.echo(found["text"], nl=False)
        return
    for item in api.read("/v1/policies")["items"]:
        line = f"{item['policy_version']}  {item['at']}  {item['by']}  {item['name']}"
        say_json(item) if as_json else say(line + ("  (published)" if item["published"] else ""))
