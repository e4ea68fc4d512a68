"""Old values and unused stores leave the disk."""

import asyncio
import os
import time
from contextlib import suppress

from signoff.streams.background import running
from signoff.streams.runtime import state_store as stores
from signoff.streams.runtime.state_cleanup import sweep
from signoff.streams.runtime.state_store import StateStore


def files_holding(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


async def test_a_store_drops_an_overwritten_value_from_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "TIDY_EVERY_SECONDS", 0.2)
    secret = os.urandom(40).hex()  # it does not compress, so it can be found
    store = StateStore(tmp_path, "topic")

    def is_in_a_file():
        with suppress(FileNotFoundError):
            return bool(files_holding(tmp_path, secret))

    async with running(store.compact_periodically()):
        for value, held in ((secret.encode(), True), (b"stub", False)):
            store.put(b"act_1", value)
            store.flush()
            while is_in_a_file() is not held:
                await asyncio.sleep(0.05)
    assert store.get(b"act_1") == b"stub"


def test_only_a_store_that_nobody_has_used_for_long_is_swept(tmp_path):
    paths = {name: tmp_path / "group" / "0" / name for name in ("left", "idle", "recent")}
    opened = {name: StateStore(path, "topic") for name, path in paths.items()}
    opened["left"].close()
    opened["recent"].close()
    for file in (*paths["left"].iterdir(), *paths["idle"].iterdir()):
        os.utime(file, (time.time() - 86400,) * 2)
    sweep(tmp_path)
    assert [name for name, path in paths.items() if (path / "CURRENT").exists()] == ["idle", "recent"]
