"""`signoff demo`."""

import click

from signoff.cli.options import config_option


@click.command()
@click.option("--serve", is_flag=True, help="Keep a simulated fleet running, and print links to its inbox.")
@config_option
def demo(serve: bool, config_path: object) -> None:
    """Watch the gate at work, on the embedded broker. Needs no configuration, and ends by itself."""
    from signoff.cli import deployment
    from signoff.cli.demo.fleet import keep_busy
    from signoff.cli.demo.story import tell

    deployment.run(keep_busy() if serve else tell(), until_stopped=serve)
