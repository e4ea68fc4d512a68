"""The files under a root. Each name is opened from its folder's descriptor, so no link is followed, even a new one."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from signoff.connectors.base import NotSent, Unfit
from signoff.connectors.files.steps import TRASH
from signoff.schemas.errors import UserError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class Tree:
    def __init__(self, root: Path, max_file_bytes: int) -> None:
        self._root, self._max_file_bytes = root.resolve(), max_file_bytes
        if not self._root.is_dir():
            raise UserError(f"a connector's root, {root}, is not a folder; create it first")

    @contextmanager
    def folder(self, path: str, create: bool = False) -> Iterator[int]:
        try:
            descriptor = os.open(self._root, _FOLDER | os.O_NOFOLLOW)
        except OSError as error:
            raise NotSent(f"the root cannot be opened: {error.strerror}") from None
        try:
            for name in filter(None, path.split("/")):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, 0o700 if name == TRASH else 0o777, dir_fd=descriptor)
                if not stat.S_ISDIR(os.lstat(name, dir_fd=descriptor).st_mode):
                    raise Unfit(f"{name} is a link or a file, not a folder")
                outer, descriptor = descriptor, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def beside(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """Its folder, and its name there."""
        folder, _, name = path.rpartition("/")
        with self.folder(folder, create) as descriptor:
            yield descriptor, name

    @contextmanager
    def reading(self, path: str) -> Iterator[BufferedReader]:
        with self.beside(path) as (folder, name):
            self._require_plain(path, os.lstat(name, dir_fd=folder))  # for the message, and so as to open no device
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as file:
            self._require_plain(path, os.fstat(descriptor))
            yield file

    @contextmanager
    def creating(self, path: str) -> Iterator[BinaryIO]:
        with self.beside(path) as (folder, name):
            with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.fsync(folder)

    def status(self, path: str) -> os.stat_result | None:
        with suppress(FileNotFoundError), self.beside(path) as (folder, name):
            return os.lstat(name, dir_fd=folder)
        return None

    def sha256(self, path: str) -> str | None:
        with suppress(FileNotFoundError), self.reading(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def take(self, path: str, into: str) -> None:
        """Move whatever has this name to the trash, atomically. `into` is its new name there."""
        with self.beside(path) as (source, name), self.beside(into) as (destination, new_name):
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=destination)
            _sync(destination, source)

    def place(self, kept: str, path: str) -> None:
        """Move a file out of the trash. This uses a hard link because, unlike a rename, it never replaces a file."""
        with self.beside(kept) as (source, name), self.beside(path, create=True) as (destination, new_name):
            os.link(name, new_name, src_dir_fd=source, dst_dir_fd=destination, follow_symlinks=False)
            _sync(destination)
            with suppress(OSError):  # it is placed, so nothing may be raised that says otherwise
                os.unlink(name, dir_fd=source)

    def _require_plain(self, path: str, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:  # a hard link's other name may be outside
            raise Unfit(f"{path} is a link, a folder or a special file; only plain files are handled")
        if status.st_size > self._max_file_bytes:
            raise Unfit(f"{path} is larger than max_file_bytes ({self._max_file_bytes})")


def _sync(*folders: int) -> None:
    for folder in folders:
        with suppress(OSError):  # not every file system can
            os.fsync(folder)
