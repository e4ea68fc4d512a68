"""`signoff policy init`."""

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
def init(path: Path) -> None:
    """Print a draft policy for a list of tools. In doubt it picks the stricter level."""
    from signoff.processors.policy.draft import draft_policy, read_tools

    tools, skipped = read_tools(read_text(path), str(path))
    draft = draft_policy(tools)
    say(*(f"Warning: {line}" for line in skipped), err=True)
    click.echo(draft.encode(), nl=False)  # as bytes: a policy is UTF-8, whatever the terminal's encoding
