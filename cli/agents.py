"""Commands for an agent's side."""

import click

COMMANDS: tuple[click.Command, ...] = ()
