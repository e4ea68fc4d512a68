import errno
import json
import os
import time

import pytest

from signoff.connectors.base import Changed, Refused, Unanswered, Unfit
from signoff.connectors.files.steps import TRASH
from support.connector_fixtures import action, run, undo_of


def do(verb, **args):
    return action({"type": f"files.{verb}", "args": args})


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and TRASH not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in found}


@pytest.fixture
def drive(files, connect):
    (files.root / "a.txt").write_text("A")
    return connect(files.entry)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/b.txt").write_text("private")
    return tmp_path / "outside"


@pytest.mark.parametrize(
    ("todo", "after"),
    [
        (do("create", path="新/b.txt", content="乙"), {"a.txt": "A", "新/b.txt": "乙"}),
        (do("write", path="b.txt", content=""), {"a.txt": "A", "b.txt": ""}),
        (do("write", path="./a.txt", content="B"), {"a.txt": "B"}),
        (do("copy", **{"from": "a.txt", "to": "./x/y/b.txt"}), {"a.txt": "A", "x/y/b.txt": "A"}),
        (do("move", source="a.txt", destination="x/b.txt"), {"x/b.txt": "A"}),
        (action({"type": "files.delete", "target": "a.txt"}), {}),
    ],
)
async def test_each_change_and_its_undo(files, drive, todo, after):
    checked, _ = await run(drive, todo)
    assert contents(files.root) == after
    await run(drive, undo_of(todo, checked))
    assert contents(files.root) == {"a.txt": "A"}


async def test_an_overwrite_keeps_the_original_and_the_permissions(files, drive):
    (files.root / "a.txt").chmod(0o600)
    _, result = await run(drive, do("write", path="a.txt", content="B"))
    assert (files.root / result["original"]).read_text() == "A"
    assert (files.root / "a.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "todo",
    [
        do("create", path="b.txt", content="B"),
        do("write", path="b.txt", content="B"),
        do("copy", source="a.txt", destination="b.txt"),
        do("move", source="a.txt", destination="b.txt"),
    ],
)
async def test_a_file_that_appears_after_the_check_is_not_replaced(files, drive, todo):
    checked = await drive.connector.check(todo)
    (files.root / "b.txt").write_text("theirs")
    with pytest.raises(Changed, match="already exists"):
        await drive.connector.call(todo, checked.guard, False)
    assert contents(files.root) == {"a.txt": "A", "b.txt": "theirs"}


async def test_reading_and_listing(files, drive):
    await run(drive, do("create", path="x/long.txt", content="blah " * 20_000))
    assert (await run(drive, do("list")))[1] == {"names": ["a.txt", "x/"]}
    assert (await run(drive, do("read", path="a.txt")))[1] == {"content": "A"}
    assert json.loads(drive.result((await run(drive, do("read", path="x/long.txt")))[1]))["truncated"]


async def test_emptying_the_trash_spares_the_last_thirty_days(files, drive):
    deletions = []
    for days in (31, 29):
        (files.root / f"{days}.txt").write_text("B")
        checked, result = await run(drive, todo := do("delete", path=f"{days}.txt"))
        os.utime((files.root / result["original"]).parent, (time.time() - days * 86_400,) * 2)
        deletions.append(undo_of(todo, checked))
    assert (await run(drive, do("empty_trash")))[1] == {"removed": 1, "kept": 1}
    with pytest.raises(Unfit, match="no longer in the trash"):
        await run(drive, deletions[0])
    await run(drive, deletions[1])
    assert contents(files.root) == {"a.txt": "A", "29.txt": "B"}


async def test_no_path_or_link_leaves_the_root(files, drive, outside):
    (files.root / "folder").symlink_to(outside)
    (files.root / "soft").symlink_to(outside / "b.txt")
    (files.root / "hard").hardlink_to(outside / "b.txt")
    os.mkfifo(files.root / "pipe")
    paths = ["../outside/b.txt", "x/../../outside/b.txt", str(outside / "b.txt"), "..\\outside", "shared/%2e%2e%2fb"]
    paths += ["folder/b.txt", "soft", "hard", "pipe", "", ".", "a\0", "a\u202e", "x" * 256, f"{TRASH.upper()}/b"]
    for path in paths:
        for todo in (
            do("read", path=path),
            do("write", path=path, content="B"),
            do("delete", path=path),
            do("copy", source=path, destination="b.txt"),
            do("move", source="a.txt", destination=path),
        ):
            with pytest.raises((Unfit, Changed)):
                await run(drive, todo)
    assert contents(outside) == {"b.txt": "private"}


async def test_a_trash_that_is_a_link_is_not_followed(files, connect, outside):
    (files.root / TRASH).symlink_to(outside.parent)
    with pytest.raises(Unfit, match="is a link"):
        await run(connect(files.entry, keep_trash=0), do("empty_trash"))
    assert contents(outside) == {"b.txt": "private"}


@pytest.mark.parametrize(("swapped", "link_to"), [("x", "."), ("x/b.txt", "b.txt")])
async def test_a_name_that_becomes_a_link_just_before_it_is_opened(
    files, drive, outside, monkeypatch, swapped, link_to
):
    (files.root / "x").mkdir()
    (files.root / "x/b.txt").write_text("B")
    place, real_open = files.root / swapped, os.open

    def swap_and_open(name, *flags, **options):
        if name == place.name:
            place.rename(files.root / "aside")
            place.symlink_to(outside / link_to)
        return real_open(name, *flags, **options)

    monkeypatch.setattr(os, "open", swap_and_open)
    with pytest.raises(Refused):
        await drive.connector.call(do("read", path="x/b.txt"), None, False)
    assert place.is_symlink()


async def test_a_link_made_after_the_check_is_not_written_through(files, drive, outside):
    checked = await drive.connector.check(todo := do("move", source="a.txt", destination="x/c.txt"))
    (files.root / "x").symlink_to(outside)
    with pytest.raises(Unfit, match="is a link"):
        await drive.connector.call(todo, checked.guard, False)
    assert (contents(outside), (files.root / "a.txt").read_text()) == ({"b.txt": "private"}, "A")


@pytest.mark.parametrize(
    ("todo", "cause"),
    [
        (do("delet", path="a.txt"), "Did you mean `delete`"),
        (do("copy", source="a.txt", destination="b.txt", overwrite=True), "args.overwrite is not supported"),
        (do("delete", take="a.txt", restore="x"), "is not supported"),
        (action({"type": "files.delete", "target": "b.txt", "args": {"path": "a.txt"}}), "different files"),
        (do("read", path="big.txt"), "larger than max_file_bytes"),
    ],
)
async def test_bad_input_is_refused_by_name(files, connect, todo, cause):
    (files.root / "big.txt").write_text("x" * 11)
    with pytest.raises(Unfit, match=cause):
        await run(connect(files.entry, max_file_bytes=10), todo)


async def test_a_change_that_was_made_is_done_even_if_its_proof_cannot_be_written(files, drive, monkeypatch):
    link, moved = os.link, files.root.with_name("moved")

    def link_and_lose_the_root(source, name, **options):
        link(source, name, **options)
        if name == "b.txt":
            files.root.rename(moved)

    monkeypatch.setattr(os, "link", link_and_lose_the_root)
    assert (await run(drive, do("create", path="b.txt", content="B")))[1] == {"path": "b.txt"}
    assert contents(moved) == {"a.txt": "A", "b.txt": "B"}


async def test_an_io_error_that_can_follow_a_change_leaves_it_in_doubt(files, drive, monkeypatch):
    rename = os.rename

    def rename_and_lose_the_answer(*names, **folders):
        rename(*names, **folders)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "rename", rename_and_lose_the_answer)
    with pytest.raises(Unanswered) as caught:
        await run(drive, do("delete", path="a.txt"))
    assert (caught.type, contents(files.root)) == (Unanswered, {})
