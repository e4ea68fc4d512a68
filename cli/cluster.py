"""Commands for whoever runs the Kafka cluster."""

import click

COMMANDS: tuple[click.Command, ...] = ()
