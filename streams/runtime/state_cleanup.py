"""Deletes the stores of partitions that moved away. Nothing updates them, so they would keep erased content."""

import asyncio
import shutil
import time
from contextlib import suppress
from pathlib import Path

from rocksdict import Rdict

UNUSED_FOR_SECONDS = 12 * 3600


def sweep(lanes: Path) -> None:
    for store in (marker.parent for marker in lanes.glob("*/*/*/CURRENT")):
        with suppress(Exception):  # RocksDB refuses, with no error class of its own, while a lane has it open
            if max(file.stat().st_mtime for file in store.iterdir()) < time.time() - UNUSED_FOR_SECONDS:
                Rdict.destroy(str(store))
                shutil.rmtree(store, ignore_errors=True)


async def keep_sweeping(lanes: Path) -> None:
    while True:
        await asyncio.sleep(3600)
        await asyncio.to_thread(sweep, lanes)
