"""`signoff reviewer`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
