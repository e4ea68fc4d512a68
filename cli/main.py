"""The `signoff` command. Each command imports its heavy parts when it runs, so that `--help` is quick."""

import click

from signoff.schemas.errors import UserError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="signoff")
def signoff() -> None:
    """An approval gate for AI agents, on Kafka. Start with `signoff demo`, then `signoff init`."""


def main() -> None:
    try:
        signoff()
    except UserError as error:
        click.echo(f"signoff: {error}", err=True)
        raise SystemExit(1) from None
