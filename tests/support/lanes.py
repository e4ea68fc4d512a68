"""Lanes with a producer and a commit loop of their own, and no consumer group around them."""

import asyncio
import secrets
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from signoff.streams.background import running
from signoff.streams.control import following_control
from signoff.streams.kafka.acls import written_by
from signoff.streams.runtime.commit_loop import CommitLoop
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.takeover import Takeover
from signoff.streams.runtime.transactions import Transactions

_SHORT_DEADLINE = """
from unittest.mock import patch
from signoff.cli.main import main
patch("signoff.streams.runtime.transactions.COMMIT_DEADLINE_SECONDS", 3).start()
patch("signoff.streams.runtime.group_member.SESSION_SECONDS", 60).start()  # so that only the commit fails
main()
"""
WITH_A_SHORT_DEADLINE = (sys.executable, "-c", _SHORT_DEADLINE)  # in place of the command `signoff`


def a_producer(cluster):
    return Transactions(cluster, f"{cluster.kafka.prefix}.gate-{secrets.token_hex(4)}-1", written_by(["gate"]))


async def take_over(control, transactions, place, confirm=lambda: asyncio.sleep(0)):
    await (takeover := Takeover(control, transactions, [place])).prepare(confirm)
    await takeover.run(confirm, reopen=lambda _: None)


@asynccontextmanager
async def an_open_lane(cluster, role="gate", partition=0):
    """It has taken over from any other. `lane.transactions` is its producer, and `lane.control` its settings."""

    async def keep_committing():
        try:
            await CommitLoop(cluster, lane.transactions, [lane]).run()
        except Exception as error:
            lane.fail(error)

    with TemporaryDirectory(prefix="signoff-lanes-") as disk:
        lane = Lane(cluster, role, role, partition, Path(disk), asyncio.Event())
        lane.transactions = a_producer(cluster)
        async with following_control(cluster) as lane.control, lane.transactions.started():
            await take_over(lane.control, lane.transactions, (role, partition))
            async with running(keep_committing()), lane.opened():
                yield lane


async def commit_offset(lane, topic, offset):
    lane.output.offsets = {lane.tp(topic): offset}
    await lane.commit()
