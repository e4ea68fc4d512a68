"""`signoff policy init`."""

import textwrap
from pathlib import Path

import click

from signoff.cli.files import read_text
from signoff.cli.options import FILE_OR_STDIN
from signoff.cli.output import say


@click.command()
@click.option(
    "--tools",
    "path",
    type=FILE_OR_STDIN,
    required=True,
    help="Tools in the format of MCP, OpenAI or Anthropic, as JSON or JSON Lines, or - for standard input.",
)
@click.option(
    "--delegate",
    is_flag=True,
    help="Let the AI reviewer, and not a person, clear messages, small payments and changes to orders.",
)
@click.option(
    "--up-to",
    type=click.IntRange(1, 10**9),
    metavar="AMOUNT",
    help="With --delegate, the most money in one action.  [default: 100]",
)
def init(path: Path, delegate: bool, up_to: int | None) -> None:
    """Print a draft policy for a list of tools. In doubt it picks the stricter level."""
    from signoff.processors.policy.draft import delegation, draft_policy, read_tools

    if up_to and not delegate:
        raise click.UsageError("--up-to needs --delegate")
    amount = (up_to or delegation.DEFAULT_AMOUNT) if delegate else None
    tools, skipped = read_tools(read_text(path), str(path))
    draft = draft_policy(tools, amount)
    say(*(f"Warning: {line}" for line in skipped), err=True)
    if delegate:
        is_used = "\n  - id: delegated." in draft
        note = delegation.TRADE.format(amount=amount) if is_used else "None of these tools can be delegated."
        say(*textwrap.wrap(note, 100), err=True)
    click.echo(draft.encode(), nl=False)  # as bytes: a policy is UTF-8, whatever the terminal's encoding
