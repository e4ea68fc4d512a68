"""`signoff demo`."""

import click

from signoff.cli.options import config_option


@click.command()
@config_option
def demo(config_path: object) -> None:
    """Watch the gate at work, on the embedded broker. Needs no configuration, and ends by itself."""
    from signoff.cli import deployment
    from signoff.cli.demo.story import tell

    deployment.run(tell())
