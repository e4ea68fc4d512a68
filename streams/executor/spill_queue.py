"""Clearances that wait their turn. A long queue goes to disk, so a target that is down costs little memory."""

import tempfile
from collections import deque
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from signoff.schemas.envelope import Clearance

_CHUNK_BYTES = 2 * 1024 * 1024


class Job(NamedTuple):
    offset: int
    clearance: Clearance


class _Chunk(NamedTuple):
    file: IO[bytes]
    position: int
    size: int
    oldest_offset: int


class SpillQueue:
    """First in, first out. Nothing here needs to survive a crash: its offsets are not yet committed.

    Once a file is being read, new chunks go to another. So a queue that never empties still gives its disk back.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._front: deque[Job] = deque()
        self._on_disk: deque[_Chunk] = deque()
        self._back: list[Job] = []
        self._back_bytes = self._length = 0
        self._file: IO[bytes] | None = None  # the one that is being written

    def __len__(self) -> int:
        return self._length

    def append(self, job: Job) -> None:
        self._length += 1
        self._back.append(job)
        self._back_bytes += len(job.clearance.proposal) + 300
        if self._back_bytes > _CHUNK_BYTES:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            position = self._file.seek(0, 2)
            size = self._file.write(msgspec.msgpack.encode(self._back))
            self._on_disk.append(_Chunk(self._file, position, size, min(job.offset for job in self._back)))
            self._back, self._back_bytes = [], 0

    def first(self) -> Job:
        if not self._front and self._on_disk:
            chunk = self._on_disk.popleft()
            chunk.file.seek(chunk.position)
            self._front.extend(msgspec.msgpack.decode(chunk.file.read(chunk.size), type=list[Job]))
            if chunk.file is self._file:
                self._file = None
            if not self._on_disk or self._on_disk[0].file is not chunk.file:
                chunk.file.close()
        elif not self._front:
            self._front, self._back, self._back_bytes = deque(self._back), [], 0
        return self._front[0]

    def pop(self) -> Job:
        self.first()
        self._length -= 1
        return self._front.popleft()

    def offsets(self) -> list[int]:
        """The oldest offset is among them."""
        return [job.offset for job in (*self._front, *self._back)] + [chunk.oldest_offset for chunk in self._on_disk]

    def close(self) -> None:
        for chunk in self._on_disk:
            chunk.file.close()
