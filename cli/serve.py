"""Commands that keep running: `dev`, `run` and `broker`."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import click

from signoff.cli.options import config_option
from signoff.cli.output import say

if TYPE_CHECKING:
    from signoff.config.settings import Config

ROLES = ("gate", "executor", "reviewer", "console")


def roles_needed(config: "Config") -> list[str]:
    return [role for role in ROLES if role != "reviewer" or config.reviewer]


@click.command()
@config_option
def dev(config_path: Path) -> None:
    """Run every role, on the embedded broker unless kafka.bootstrap is set."""
    from signoff.cli import deployment

    config = deployment.load_config(config_path, ROLES)
    deployment.run(_serve(config, roles_needed(config), dev=True), until_stopped=True)


@click.command()
@click.argument("roles", nargs=-1, required=True, type=click.Choice(ROLES))
@click.option("--listen", metavar="HOST:PORT", help="In place of console.listen.")
@click.option("--metrics-listen", metavar="HOST:PORT", help="In place of metrics.listen.")
@config_option
def run(roles: tuple[str, ...], listen: str | None, metrics_listen: str | None, config_path: Path) -> None:
    """Run some roles on your own Kafka. Start as many copies as you want."""
    from signoff.cli import deployment
    from signoff.schemas.address import parse_address

    config = deployment.load_config(config_path, roles)
    if "reviewer" in roles and not config.reviewer:
        say(f"{config_path} has no `reviewer`, so that role does nothing and L2 goes to people.", err=True, fg="yellow")
    for section, address in ((config.console, listen), (config.metrics, metrics_listen)):
        try:
            if address:
                section.listen = parse_address(address)
        except ValueError as error:
            raise click.BadParameter(f"{address} {error}") from None
    deployment.run(_serve(config, roles, dev=False), until_stopped=True)


@click.command()
@click.option(
    "--dir", "directory", type=click.Path(file_okay=False, path_type=Path), default=".signoff/kafka", show_default=True
)
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@config_option
def broker(directory: Path, port: int, config_path: Path) -> None:
    """Run the embedded Apache Kafka alone, on loopback."""
    from signoff.cli import deployment
    from signoff.streams.kafka.embedded_broker import embedded_broker, watch

    async def serve() -> None:
        async with embedded_broker(directory, port) as process:
            say(f"Kafka is ready on 127.0.0.1:{port}, with its data in {directory}. Ctrl-C stops it.")
            await watch(process, directory)

    deployment.run(serve(), until_stopped=True)


async def _serve(config: "Config", roles: Collection[str], *, dev: bool) -> None:
    import asyncio

    from signoff.cli.wiring import started
    from signoff.streams import metrics
    from signoff.streams.runtime.process_status import reporting

    for role in roles_needed(config):
        metrics.ROLE_RUNNING.labels(role).set(role in roles)
    async with (
        started(config, roles, dev=dev) as process,
        reporting(process.cluster, roles, process.metrics.port if process.metrics else 0),
    ):
        say(f"kafka    {', '.join(config.kafka.bootstrap)} (partitions: {process.cluster.partitions})")
        say(f"metrics  http://{process.metrics}/metrics")
        if process.console:
            say(f"console  http://{process.console}")
        if not process.control.snapshot.loss:  # or else no lane serves, and the inbox is where that is explained
            await process.until_ready()
        if dev and process.sessions:
            say(*process.sessions.invitations())
        await process.until_ready()
        say(f"Ready: {', '.join(roles)}. Ctrl-C stops it.", fg="green")
        await asyncio.Future()
