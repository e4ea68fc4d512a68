"""Options that many commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="signoff.yaml",
    show_default=True,
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
reason_option = click.option("--reason", default="", help="Kept in the audit log, and told to the agent.")
