"""For whoever brings an agent to the gate: `prompt` and `observed`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from signoff.cli.api import Api, Json, with_api
from signoff.cli.options import filter_options
from signoff.cli.output import say, say_json

_FATES = {
    "forbidden": "would have been blocked",
    "L3": "would have waited for a person",
    "L2": "would have waited for a review",
    "L1": "would have run, and been listed",
    "L0": "would have run",
}
_RUNS = ("L0", "L1")


@click.command()
@click.option("--plan", "for_plans", is_flag=True, help="For an agent that writes plans for `signoff propose --plan`.")
def prompt(for_plans: bool) -> None:
    """Print instructions to add to the main agent's system prompt."""
    click.echo((Path(__file__).parent / "prompts" / ("plan.txt" if for_plans else "tools.txt")).read_text(), nl=False)


@click.command()
@click.option("--since", default="7d", show_default=True, help="A time, or a span before now.")
@filter_options("until", "team", "agent")
@with_api
def observed(api: Api, since: str, as_json: bool, **filters: Any) -> None:
    """Report what the policy would have stopped among the actions of agents in observe mode."""
    groups: dict[tuple[str, ...], Json] = {}
    for envelope in api.search(status="observed", since=since, **filters):
        shared = {name: envelope[name] for name in ("risk_level", "type", "rules")}
        newest = {"reason": envelope["reason"], "example": envelope["id"]}
        key = (envelope["risk_level"], envelope["type"], *envelope["rules"])
        groups.setdefault(key, shared | {"count": 0} | newest)["count"] += 1
    rows = sorted(groups.values(), key=lambda row: (list(_FATES).index(row["risk_level"]), -row["count"], row["type"]))
    if as_json:
        for row in rows:
            say_json(row)
    elif rows:
        _say_report(rows)
    else:
        say("Nothing was observed in that time. An operator turns it on with `agents.NAME.observe: true`.")


def _say_report(rows: list[Json]) -> None:
    totals = Counter[str]()
    for row in rows:
        totals[row["risk_level"]] += row["count"]
    stopped = sum(count for level, count in totals.items() if level not in _RUNS)
    say(f"{stopped:,} of {totals.total():,} observed actions would have been stopped or held.", bold=True)
    for level, count in totals.items():
        say("", f"{level}: {count:,} {_FATES[level]}", bold=True)
        for row in rows:
            if row["risk_level"] == level and level not in _RUNS:
                say(f"{row['count']:>8,}  {row['type']}  ({', '.join(row['rules'])})")
                say(f"{'':8}  newest: {row['example']}  {row['reason']}", dim=True)
