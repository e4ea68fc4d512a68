"""The executor's lane: it reads clearances, and queues each for its own target so that none holds up another."""

from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.control import Control
from signoff.streams.executor import preflight
from signoff.streams.executor.dispatcher import Dispatcher
from signoff.streams.executor.ledger_store import LedgerStore, UncommittedResults, as_copy
from signoff.streams.executor.targets import Target
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.worker import Worker


def executor_worker(cluster: Cluster, control: Control, targets: dict[str, Target], data_dir: Path) -> Worker:
    work = {"executor": partial(_serve, control=control, targets=targets, memories=defaultdict(UncommittedResults))}
    if any(target.supports_preflight for target in targets.values()):
        work["preflight"] = partial(preflight.serve, targets=targets)
    return Worker(cluster, "executor", Topic.APPROVED, work, data_dir)


async def _serve(
    lane: Lane, control: Control, targets: dict[str, Target], memories: dict[int, UncommittedResults]
) -> None:
    changelog = await Changelog.restore(lane, control, Topic.EXECUTIONS, renew=partial(as_copy, lane.cluster.cipher))
    clearances = await lane.feed(Topic.APPROVED)
    await lane.pre_open_for(Topic.EXECUTIONS, with_offsets=False)
    with closing(LedgerStore(lane, changelog, memories[lane.partition])) as ledger_store:
        async with running() as runners:
            with closing(Dispatcher(lane, clearances, ledger_store, control, targets, runners)) as dispatcher:
                try:
                    async with running(
                        ledger_store.keep_committing(dispatcher.oldest_unfinished, dispatcher.let_commit_fill)
                    ):
                        lane.ready = True
                        await dispatcher.keep_stepping()
                finally:
                    lane.ready = False
                    await dispatcher.wind_down()
