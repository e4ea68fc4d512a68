"""A lane's copy of its changelog partition, in RocksDB. It can be deleted at any time."""

import asyncio
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import cast

from rocksdict import (
    BlockBasedOptions,
    Cache,
    DBCompactionStyle,
    DBCompressionType,
    Options,
    Rdict,
    UniversalCompactOptions,
    WriteBatch,
    WriteOptions,
)

TIDY_EVERY_SECONDS = 24 * 3600
_LAYOUT = 2
_DELETED = b""
_MIRRORS, _OFFSET, _SUMMARY, _DEADLINE = b"\0mirrors", b"\0offset", b"\0summary", b"\0deadline "
_FLUSH_AFTER_SECONDS, _FLUSH_AFTER_BYTES = 2, 16 * 1024 * 1024
_CACHE = Cache(64 * 1024 * 1024)  # one for all the lanes of a process
_NO_LOG = WriteOptions()  # the changelog is the write-ahead log
_NO_LOG.disable_wal = True  # type: ignore[method-assign, assignment]  # a property, whatever the stub says


def _options() -> Options:
    table = BlockBasedOptions()
    table.set_bloom_filter(14, False)
    table.set_block_cache(_CACHE)
    table.set_block_size(16 * 1024)  # the index of the blocks stays in memory
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(16 * 1024 * 1024)
    options.set_memtable_prefix_bloom_ratio(0.02)  # a new action's key is looked up, and is not there
    options.set_memtable_whole_key_filtering(True)
    options.set_compaction_style(DBCompactionStyle.universal())  # with random keys, levels rewrite far more
    merging = UniversalCompactOptions()
    merging.min_merge_width, merging.size_ratio = 4, 50
    options.set_universal_compaction_options(merging)
    options.set_level_zero_file_num_compaction_trigger(16)  # with fewer runs, each new file is merged into a large one
    # A write that waits for a long merge holds the GIL, and so the heartbeat: let short merges run beside it.
    options.set_max_background_jobs(4)
    options.set_level_zero_slowdown_writes_trigger(100)
    options.set_level_zero_stop_writes_trigger(200)
    options.set_keep_log_file_num(2)
    return options


class StoreDamaged(Exception):
    """The store is made again, from its changelog, when it is next opened."""


class StateStore:
    """Writes gather in memory, and go to disk only when the owner says that they are committed."""

    def __init__(self, path: Path, topic_id: str | None, *, end: int | None = None) -> None:
        """A store of another topic id, or one past `end`, moves to `set_aside`: it may be the only copy left."""
        self._path, self._mirrors = path, f"{_LAYOUT} {topic_id}".encode()
        self.set_aside = path.with_name(f"{path.name}-set-aside")
        self._unflushed: dict[bytes, bytes] = {}
        self._unflushed_bytes, self._flushed_at = 0, time.monotonic()
        try:
            self._open()
            mirrors = self._db.get(_MIRRORS) or b""
            is_sound = mirrors.startswith(b"%d " % _LAYOUT) and not (path / "damaged").exists()
        except Exception:  # RocksDB has no error class of its own; a damaged copy is simply made again
            is_sound = False
        if not is_sound:
            self.clear()
        elif (topic_id is not None and mirrors != self._mirrors) or (end is not None and self.offset > end):
            self.close()
            shutil.rmtree(self.set_aside, ignore_errors=True)
            path.rename(self.set_aside)
            self.clear()

    def get(self, key: bytes) -> bytes | None:
        if (value := self._unflushed.get(key)) is not None:
            return value or None
        try:
            return self._db.get(key)
        except Exception as error:
            raise self._damaged(error) from error

    def delete(self, key: bytes) -> None:
        self.put(key, _DELETED)

    def put(self, key: bytes, value: bytes, deadline: int | None = None) -> None:
        self._unflushed[key] = value
        self._unflushed_bytes += len(value)
        if deadline is None:
            self.deadlines.pop(key, None)
        else:
            self.deadlines[key] = deadline

    def keys(self) -> Iterator[bytes]:
        """The keys that are held now. Later writes do not change the result."""
        held = {key for key, value in self._unflushed.items() if value}
        changed, on_disk = set(self._unflushed), self._keys_from(b"\1")
        return chain(held, (key for key in on_disk if key not in changed))

    def reached(self, offset: int, summary: bytes = b"", *, may_flush: bool = True) -> None:
        """The store now mirrors the changelog below `offset`. Its owner's `summary` of that is kept with it."""
        self.offset, self.summary = offset, summary
        is_due = (
            self._unflushed_bytes > _FLUSH_AFTER_BYTES or time.monotonic() - self._flushed_at > _FLUSH_AFTER_SECONDS
        )
        if is_due and may_flush:
            self.flush()

    def flush(self) -> None:
        batch = WriteBatch(raw_mode=True)
        for key in sorted(self._unflushed):  # RocksDB takes them faster in order
            if value := self._unflushed[key]:
                batch.put(key, value)
            else:
                batch.delete(key)
            if key in self.deadlines:
                batch.put(_DEADLINE + key, b"%d" % self.deadlines[key])
                self._flushed_deadlines.add(key)
            elif key in self._flushed_deadlines:
                batch.delete(_DEADLINE + key)
                self._flushed_deadlines.remove(key)
        batch.put(_OFFSET, b"%d" % self.offset)  # in the same write, so the two cannot disagree
        batch.put(_SUMMARY, self.summary)
        try:
            self._db.write(batch, _NO_LOG)
        except Exception as error:
            raise self._damaged(error) from error
        self._unflushed, self._unflushed_bytes, self._flushed_at = {}, 0, time.monotonic()

    async def compact_periodically(self) -> None:
        """RocksDB keeps an overwritten value until it merges its files, so have it merge them all now and then."""
        marker = self._path / "tidied"
        if not marker.exists():
            marker.touch()
        while True:
            await asyncio.sleep(marker.stat().st_mtime + TIDY_EVERY_SECONDS - time.time())
            merging = asyncio.ensure_future(asyncio.to_thread(self._db.compact_range, None, None))
            try:
                await asyncio.shield(merging)
            except asyncio.CancelledError:
                self._db.cancel_all_background(False)
                await asyncio.wait([merging])  # the store cannot close under it
                raise
            except Exception as error:
                raise self._damaged(error) from error
            marker.touch()

    def clear(self) -> None:
        self.close()
        shutil.rmtree(self._path, ignore_errors=True)
        self._unflushed.clear()
        self._open()
        self._db[_MIRRORS] = self._mirrors

    def close(self) -> None:
        with suppress(Exception):  # a damaged one may not have opened, or may refuse its last write
            self._db.close()

    def _damaged(self, error: Exception) -> StoreDamaged:
        self._path.mkdir(parents=True, exist_ok=True)
        (self._path / "damaged").touch()
        return StoreDamaged(f"{self._path}: {error}")

    def _open(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        options = _options()
        # Unless it is named, rocksdict reopens the column family with saved options that lack the filter and the cache.
        self._db = Rdict(str(self._path), options, {"default": options})
        self.offset = int(self._db.get(_OFFSET) or 0)
        self.summary = self._db.get(_SUMMARY) or b""
        self.deadlines: dict[bytes, int] = {
            key.removeprefix(_DEADLINE): int(self._db[key] or 0)
            for key in takewhile(lambda key: key.startswith(_DEADLINE), self._keys_from(_DEADLINE))
        }
        self._flushed_deadlines = set(self.deadlines)

    def _keys_from(self, first: bytes) -> Iterator[bytes]:
        return cast(Iterator[bytes], self._db.keys(from_key=first))
