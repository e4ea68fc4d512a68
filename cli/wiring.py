"""Starts the roles of one process, and for `signoff dev` the broker and topics beneath them."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiokafka.errors import KafkaError

from signoff.cli import deployment
from signoff.cli.files import read_text
from signoff.cli.reviewer.loading import open_reviewer
from signoff.config.settings import Config
from signoff.processors.policy import Policy, load_policy
from signoff.schemas.address import Address
from signoff.schemas.control_records import AGENTS, PEOPLE, POLICY, Agents, People
from signoff.schemas.errors import UserError
from signoff.streams.audit.recovery import set_up
from signoff.streams.background import keep_running, running
from signoff.streams.clock import now_ms
from signoff.streams.control import Control, following_control
from signoff.streams.executor.targets import open_targets
from signoff.streams.executor.worker import executor_role
from signoff.streams.gate.worker import gate_role
from signoff.streams.http_server import CannotListen, metrics_app, serving
from signoff.streams.kafka import topics
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.kafka.embedded_broker import PortTaken, embedded_broker, free_port, last_port, watch
from signoff.streams.optional_registry import frame_as_registered, opened_registry
from signoff.streams.policies import declare_file
from signoff.streams.runtime.state_cleanup import keep_sweeping
from signoff.streams.runtime.worker import Role, Worker

if TYPE_CHECKING:
    from signoff.console.app import Readiness
    from signoff.console.auth.sessions import Sessions

log = logging.getLogger(__name__)

USUAL_BROKER_PORT = 9092


@dataclass
class Process:
    config: Config
    cluster: Cluster
    control: Control
    worker: Worker | None = None
    console: Address | None = None
    metrics: Address | None = None
    readiness: "Readiness | None" = None
    sessions: "Sessions | None" = None

    def is_ready(self) -> bool:
        return not self.worker or self.worker.ready

    async def until_ready(self) -> None:
        while not self.is_ready() or (self.readiness and await self.readiness.missing()):
            await asyncio.sleep(0.05)


@asynccontextmanager
async def started(config: Config, roles: Collection[str], *, dev: bool = False) -> AsyncIterator[Process]:
    # Files are read first, so that a mistake in one is reported before any wait for a broker.
    policy_text = read_text(config.policy) if "gate" in roles else ""
    policy = load_policy(policy_text, str(config.policy)) if "gate" in roles else None
    deployment.make_data_dir(config)
    async with AsyncExitStack() as stack:
        targets = await stack.enter_async_context(open_targets(config)) if "executor" in roles else {}
        reviewer = await stack.enter_async_context(open_reviewer(config)) if "reviewer" in roles else None
        if dev:
            deployment.ensure_signing_key(config, make=True)
            await _embed_broker(config, stack)
        cluster = await stack.enter_async_context(deployment.connected(config))
        if dev:
            await topics.create_missing(cluster)
        control = await stack.enter_async_context(following_control(cluster, setting_up=dev))
        process = Process(config, cluster, control)
        await topics.check_settings(cluster)
        if dev:
            await set_up(control, "signoff dev")
        await _keep_control(control, roles, stack)
        frame_as_registered(config, control)

        if "console" in roles:
            await _declare_people(control, config)
        with_lanes: list[Role] = []
        if policy:
            await _declare_policy_and_agents(control, policy, policy_text, config)
            registry = await stack.enter_async_context(opened_registry(config))
            if registry and config.kafka.format == "avro":
                await registry.register(control)
            with_lanes.append(gate_role(control, config, policy, registry))
        if "executor" in roles:
            with_lanes.append(executor_role(control, targets))
        if reviewer:
            with_lanes.append(await stack.enter_async_context(reviewer.role(control)))
        process.worker = Worker(control, with_lanes, config.data_dir) if with_lanes else None
        process.metrics = await _serve_metrics(config, process, stack)
        if "console" in roles:
            await _serve_console(control, process, stack)
        # A batch makes many short-lived objects, and collecting among them frees nothing.
        gc.freeze()
        gc.set_threshold(50_000)
        async with running(keep_sweeping(config.data_dir / "lanes")) as tasks:
            if process.worker:
                tasks.create_task(process.worker.run())
            yield process


async def _embed_broker(config: Config, stack: AsyncExitStack) -> None:
    if not config.kafka.bootstrap:
        if "partitions" not in config.kafka.model_fields_set:
            config.kafka.partitions = 1  # in one process, more would only make every commit smaller
        directory = config.data_dir / deployment.BROKER_FOLDER
        try:
            broker = await stack.enter_async_context(
                embedded_broker(directory, last_port(directory) or USUAL_BROKER_PORT)
            )
        except PortTaken:
            broker = await stack.enter_async_context(embedded_broker(directory, free_port() or 0))
        await stack.enter_async_context(running(watch(broker, directory)))


async def _keep_control(control: Control, roles: Collection[str], stack: AsyncExitStack) -> None:
    async def write_last_checkpoints() -> None:
        with suppress(KafkaError, TimeoutError):
            await asyncio.wait_for(control.checkpoints.write(), 2)

    stack.push_async_callback(write_last_checkpoints)
    duties = [keep_running("the writer of checkpoints", control.checkpoints.keep_writing)]
    if "gate" in roles or "console" in roles:
        duties.append(keep_running("the repair of settings", control.keep_repairing))
    await stack.enter_async_context(running(*duties))


async def _declare_policy_and_agents(control: Control, policy: Policy, text: str, config: Config) -> None:
    await declare_file(control, policy, text, config.policy.name, needs_approval=config.policy_approval is not None)
    names, teams = frozenset(config.agents), config.all_teams.by_name
    await control.declare(AGENTS, Agents, names=names, accept_unsigned=config.kafka.accept_unsigned, teams=teams)
    if (in_force := control.snapshot.policy) and in_force.version != policy.version:
        message = "%s policy %s is in force, not %s; `signoff policy publish` replaces it"
        which = "published" if POLICY in control.snapshot.settings else "the earlier"
        log.warning(message, which, in_force.version, config.policy)


async def _declare_people(control: Control, config: Config) -> None:
    roles, oidc = {name: sorted(person.roles) for name, person in config.people.items()}, config.console.oidc
    demoted_at = earlier.demotions_to(roles, now_ms()) if (earlier := control.snapshot.people) else {}
    provider_roles = sorted(oidc.roles_of(oidc.roles)) if oidc else []
    await control.declare(PEOPLE, People, roles=roles, provider_roles=provider_roles, demoted_at=demoted_at)


async def _serve_console(control: Control, process: Process, stack: AsyncExitStack) -> None:
    from signoff.console.app import Readiness, attending, open_console, web_app  # a third of a worker's start

    settings = process.config.console
    console = await stack.enter_async_context(open_console(process.config, process.cluster, control))
    process.readiness, process.sessions = Readiness(console, process.is_ready), console.sessions
    app = web_app(console, process.readiness)
    process.console = await stack.enter_async_context(serving(app, settings.listen, "console.listen"))
    settings.listen = process.console  # port 0 has become a real one, which links need
    await stack.enter_async_context(attending(console))


async def _serve_metrics(config: Config, process: Process, stack: AsyncExitStack) -> Address:
    settings = config.metrics
    if not settings.listen.is_loopback and not settings.token:
        raise UserError(f"metrics.listen {settings.listen} is open to other machines; set metrics.token too")
    try:
        app = metrics_app(process.is_ready, settings.token)
        return await stack.enter_async_context(serving(app, settings.listen, "metrics.listen"))
    except CannotListen:
        if "listen" in settings.model_fields_set:
            raise
    # Another process has the default port. Only a port that the user chose is worth failing for.
    app = metrics_app(process.is_ready, settings.token)
    return await stack.enter_async_context(serving(app, settings.listen._replace(port=0), "metrics.listen"))
