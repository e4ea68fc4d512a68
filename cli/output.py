"""Printing. Much of it is an agent's text, so what a terminal would hide or obey is spelt out."""

import json
from typing import Any

import click

from signoff.schemas.visible import visible


def say(*lines: str, err: bool = False, **style: Any) -> None:
    for line in lines:
        click.secho(visible(line), err=err, **style)


def say_json(data: Any) -> None:
    text = json.dumps(data, ensure_ascii=False)
    click.echo(text if visible(text) == text else json.dumps(data))
