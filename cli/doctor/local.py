"""The keys and the policy file."""

from signoff.cli import deployment
from signoff.cli.doctor.results import Doubtful
from signoff.cli.files import read_text
from signoff.config.settings import Config
from signoff.processors.policy import load_policy
from signoff.processors.policy.examples import failed_tests
from signoff.schemas.errors import UserError

_SHORTEST_SECRET = 16


async def keys(config: Config) -> str:
    try:
        deployment.ensure_signing_key(config)
    except UserError:
        if config.kafka.bootstrap:  # the embedded broker's key is made when it first starts
            raise
    if not config.metrics.listen.is_loopback and not config.metrics.token:
        raise UserError(f"metrics.listen {config.metrics.listen} is open to other machines; set metrics.token too")
    held = {f"agents.{name}.key": agent.key for name, agent in config.agents.items()}
    held |= {f"people.{name}.token": person.token for name, person in config.people.items()}
    doubts = [
        f"{name} is short enough to guess; `signoff keys new` makes a better one"
        for name, secrets in held.items()
        if any(len(secret) < _SHORTEST_SECRET for secret in secrets)
    ]
    if doubts:
        raise Doubtful("\n".join(doubts))
    signing = "there is a signing key" if config.signing_key else "`signoff dev` will make a signing key"
    return f"{signing}, and no key or token is short"


async def policy(config: Config) -> str:
    loaded = load_policy(read_text(config.policy), str(config.policy))
    if failed := failed_tests(loaded):
        raise UserError("\n".join([f"{config.policy} fails its own tests; see `signoff policy test`", *failed]))
    return f"{config.policy} loads as version {loaded.version}, and passes its {len(loaded.file.tests)} tests"
