"""`limits show` and `limits reset`."""

import shlex

import click

from signoff.cli.api import Api, Json, with_api
from signoff.cli.output import say, say_json

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


@click.group()
def limits() -> None:
    """See what is spent of the policy's limits, and reset a budget."""


@limits.command()
@click.argument("limit", required=False)
@click.argument("values", metavar="[VALUE]...", nargs=-1)
@with_api
def show(api: Api, limit: str | None, values: tuple[str, ...], as_json: bool) -> None:
    """Show every limit, or one. A VALUE for each of its `per`, such as a customer's id, finds that budget."""
    items = api.read("/v1/limits", limit=limit, value=_given(values))["items"]
    if not items and not as_json:
        say("The policy has no limits.")
    for item in items:
        if as_json:
            say_json(item)
            continue
        say(_headline(item), bold=True)
        say(*(f"  {_standing(item, budget)}" for budget in item["budgets"] or ()))
        if item["budgets"] is None:
            say("  It counts every team's actions, so its figures take a role that holds everywhere.")
        elif not item["budgets"] and item["per"] == ["agent"]:
            say("  No agent has spent any of it.")
        elif not item["budgets"]:
            wanted = " ".join(path.rpartition(".")[2].upper() for path in item["per"])
            say(f"  To see a budget: signoff limits show {shlex.quote(item['limit'])} {wanted}")


@limits.command()
@click.argument("limit")
@click.argument("values", metavar="[VALUE]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every budget of the limit.")
@click.option("--reason", required=True, help="Kept in the audit log, and never erased.")
@with_api
def reset(api: Api, limit: str, values: tuple[str, ...], every: bool, reason: str, as_json: bool) -> None:
    """Forget what one budget has counted, against both its max and its ceiling. Name it as for `show`."""
    done = api.post("/v1/limits/reset", limit=limit, value=_given(values), all=every, reason=reason)
    if as_json:
        say_json(done)
    elif done["before"]:
        say(f"Reset {limit}. Before that:", f"  {_standing(done, done['before'])}")
    else:
        say(f"Reset every budget of {limit}.")


def _given(values: tuple[str, ...]) -> tuple[str, ...]:
    """An unset shell variable must not name the budget of the actions that have no value."""
    if not all(value.strip() for value in values):
        raise click.UsageError("a VALUE is empty; '*' names the budget of the actions that have none")
    return values


def _headline(limit: Json) -> str:
    window = next(f"{limit['window_ms'] // ms}{unit}" for unit, ms in _UNITS.items() if not limit["window_ms"] % ms)
    bounds = ", ".join(f"{bound} {limit[bound]:.15g}" for bound in ("max", "ceiling") if limit[bound] is not None)
    scope = f"per {' and '.join(limit['per'])}" if limit["per"] else "in all"
    return f"{limit['limit']}: {limit['sum'] or 'actions'} in {window}, {scope}; {bounds}"


def _standing(limit: Json, budget: Json) -> str:
    meanings = {"max": "with no person", "ceiling": "in all"}
    spent = ", ".join(
        f"{budget[f'spent_of_{bound}']:.15g} of {limit[bound]:.15g} {meaning}"
        for bound, meaning in meanings.items()
        if limit[bound] is not None
    )
    if budget["count_lost"]:
        spent += f"; its count was lost, so it stands as spent until {budget['frees_at']} or a reset"
    elif budget["frees_at"]:
        spent += f"; the oldest frees up at {budget['frees_at']}"
    return f"{' '.join(budget['value'])}: {spent}" if budget["value"] else spent
