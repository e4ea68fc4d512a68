"""`signoff policy publish`, `versions`, `diff` and `rollback`: the commands that ask a deployment."""

import re
from pathlib import Path
from urllib.parse import quote

import click

from signoff.cli.api import Api, Json, with_api
from signoff.cli.cards import say_diff
from signoff.cli.files import read_text
from signoff.cli.options import FILE
from signoff.cli.output import say, say_json
from signoff.cli.policy.commands import load_and_warn, policy_file, policy_option, team_option
from signoff.schemas.errors import UserError


@click.command()
@click.argument("file", type=FILE, required=False)
@policy_option
@team_option
@with_api
def publish(api: Api, file: Path | None, policy_path: Path | None, team: str | None, as_json: bool) -> None:
    """Put a policy in force on every worker, with no restart. It must load and pass its own tests."""
    from signoff.processors.policy import load_policy
    from signoff.processors.policy.examples import failed_tests

    path = policy_file(file or policy_path, team, click.get_current_context().params["config_path"])
    company = None
    if team:
        if (found := _in_force(api, None)) is None:
            raise UserError("the company has no policy in force; start a gate, or publish one, first")
        company = load_policy(found["text"], found["name"], published=True)
    policy = load_and_warn(text := read_text(path), path, team, company)
    if failed := failed_tests(policy):
        raise UserError("\n  ".join([f"{path} fails its own tests, so it is not published:", *failed]))
    answer = api.post("/v1/policies", text=text, name=path.name, team=team)
    done = f"Published {path} as version {answer['policy_version']}{f' for team {team}' if team else ''}."
    say_json(answer) if as_json else _say_what_happened(answer, done)


@click.command()
@click.argument("version", required=False)
@team_option
@with_api
def rollback(api: Api, version: str | None, team: str | None, as_json: bool) -> None:
    """Put an earlier VERSION in force again, or the one that the policy in force replaced."""
    answer = api.post("/v1/policies/rollback", version=version, team=team)
    done = f"Rolled {f'team {team}' if team else 'the policy'} back to version {answer['policy_version']}."
    say_json(answer) if as_json else _say_what_happened(answer, done)


@click.command()
@click.argument("version", required=False)
@team_option
@with_api
def versions(api: Api, version: str | None, team: str | None, as_json: bool) -> None:
    """List every version of the policy that has been in use, or print one."""
    if version:
        found = _version(api, version)
        own = found.get("team_policy")
        text = f"{found['text'].rstrip()}\n---\n# team {own['team']}\n{own['text']}" if own else found["text"]
        say_json(found) if as_json else click.echo(text, nl=False)
        return
    for item in api.read("/v1/policies", team=team)["items"]:
        whose = f"  team {item['team']}" if item["team"] else ""
        standing = "  (published)" if item["published"] else "  (in force)" if item["in_force"] else ""
        line = f"{item['policy_version']}  {item['at']}  {item['by']}  {item['name']}{whose}{standing}"
        say_json(item) if as_json else say(line)


@click.command()
@click.argument("sides", metavar="[OLD] [NEW]", nargs=-1)
@team_option
@with_api
def diff(api: Api, sides: tuple[str, ...], team: str | None, as_json: bool) -> None:
    """Show the lines that differ between two policies, each a version or a file.

    Without OLD, it is the policy in force. Without NEW too, that is the configuration's file.
    """
    from signoff.processors.policy.publication import changed_lines

    if len(sides) > 2:
        raise click.UsageError("give at most two versions or files")
    sides = sides or (str(policy_file(None, team, click.get_current_context().params["config_path"])),)
    named = [_side(api, side, team) for side in sides]
    if len(named) == 1:
        in_force = _in_force(api, team or named[0].get("team"))
        named.insert(0, in_force or {"policy_version": "no policy", "text": ""})
    old, new = (each["policy_version"] for each in named)
    lines = changed_lines(*(each["text"] for each in named))
    if as_json:
        say_json({"old": old, "new": new, "changes": lines})
    elif lines:
        say_diff([f"--- {old}", f"+++ {new}", *lines])
    else:
        say(f"{old} and {new} have the same lines.", err=True)


def _side(api: Api, side: str, team: str | None) -> Json:
    if not re.fullmatch(r"[0-9a-f]{12}(\+[0-9a-f]{12})?", side) or Path(side).exists():
        return {"policy_version": side, "text": read_text(Path(side))}
    found = _version(api, side)
    return found.get("team_policy", found) if team else found


def _version(api: Api, version: str) -> Json:
    return api.read(f"/v1/policies/{quote(version, safe='')}")


def _in_force(api: Api, team: str | None) -> Json | None:
    items = api.read("/v1/policies", team=team)["items"]
    return next(
        (_version(api, each["policy_version"]) for each in items if each["in_force"] and each["team"] == team), None
    )


def _say_what_happened(answer: Json, done: str) -> None:
    version = answer["policy_version"]
    if answer["status"] == "unchanged":
        say(f"Version {version} is already in force, so nothing changed.")
    elif "id" in answer:
        say(
            f"Version {version} is not in force yet. It waits in the inbox for {' and '.join(answer['approvers'])},"
            " and you cannot approve it yourself.",
            f"  signoff show {answer['id']}",
        )
    else:
        say(done)
