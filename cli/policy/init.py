"""`signoff policy init`."""

from pathlib import Path

import click

from signoff.cli.files import read_text
from signoff.cli.options import FILE_OR_STDIN


@click.command()
@click.option(
    "--tools",
    "path",
    type=FILE_OR_STDIN,
    required=True,
    help="JSON Lines of {name, description, input_schema, annotations}, or - for standard input.",
)
def init(path: Path) -> None:
    """Print a draft policy for a list of tools. In doubt it picks the stricter level."""
    from signoff.processors.policy.draft import draft_policy, read_tools

    draft = draft_policy(read_tools(read_text(path), str(path)))
    click.echo(draft.encode(), nl=False)  # as bytes: a policy is UTF-8, whatever the terminal's encoding
