"""The `signoff` command. Each command imports its heavy parts when it runs, so that `--help` is quick."""

import click

from signoff import SignoffError
from signoff.cli import (
    actions,
    agents,
    audit,
    audit_erase,
    audit_search,
    bulk,
    dead_letters,
    demo,
    doctor,
    halts,
    hook,
    mcp,
    policy,
    policy_init,
    publishing,
    reviewer,
    serve,
    setup,
    summary,
)
from signoff.schemas.errors import UserError
from signoff.schemas.visible import visible


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="signoff")
def signoff() -> None:
    """An approval gate for AI agents, on Kafka. Start with `signoff demo`, then `signoff init`."""


for command in (
    *(demo.demo, setup.init, setup.keys, setup.topics, serve.dev, serve.run, serve.broker, policy.policy, audit.audit),
    *(actions.propose, actions.pending, actions.show, actions.approve, actions.resolve, actions.cancel, actions.retry),
    *(bulk.reject, bulk.undo, halts.halt, halts.resume, summary.summary),
    *(hook.hook, mcp.mcp, agents.prompt, agents.observed, doctor.doctor, dead_letters.dead_letter, reviewer.reviewer),
):
    signoff.add_command(command)
for command in (policy_init.init, publishing.publish, publishing.versions):
    policy.policy.add_command(command)
for command in (audit_search.search, audit_search.export, audit_erase.erase):
    audit.audit.add_command(command)


def main() -> None:
    try:
        signoff()
    except (UserError, SignoffError) as error:
        click.echo(f"signoff: {visible(str(error), keep=chr(10))}", err=True)
        raise SystemExit(1) from None
    except OSError as error:
        if error.filename is None:
            raise
        click.echo(f"signoff: {error.filename}: {error.strerror}", err=True)
        raise SystemExit(1) from None
