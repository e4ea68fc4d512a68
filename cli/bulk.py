import click


@click.command()
def reject() -> None: ...
@click.command()
def undo() -> None: ...
