"""What an action asks of the files. Every change takes one file away, places one, or does both."""

from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import unquote

from msgspec import Struct
from pydantic import AfterValidator, AliasChoices, Field

from signoff.connectors import arguments
from signoff.connectors.base import Action, Unfit
from signoff.schemas.strict_json import Json
from signoff.schemas.yaml_loader import did_you_mean

TRASH = ".signoff-trash"
CHANGES = ("create", "write", "copy", "move", "delete")
VERBS = ("read", "list", *CHANGES, "empty_trash")


class Step(Struct, omit_defaults=True):
    take: str | None = None  # goes to the trash, unless it is what is placed
    place: str | None = None  # never over another file
    # What is placed: text, a copy, or the original that an earlier call left in the trash. Otherwise, what was taken.
    content: str | None = None
    copy: str | None = None
    restore: str | None = None
    expect: str | None = None  # the SHA-256 of what is taken or copied


def verb_of(action_type: str) -> str:
    return action_type.rpartition(".")[2]


def _inside(text: str) -> str:
    # The policy resolves escapes and backslashes, so it would have judged another path than the one written.
    if text.startswith("/") or ".." in unquote(text).replace("\\", "/").split("/") or "\\" in text:
        raise ValueError("should be relative to the root, with no `..` and no backslash")
    parts = PurePosixPath(text).parts
    if not text.replace("\u3000", " ").isprintable() or len(parts) > 64 or any(len(p.encode()) > 255 for p in parts):
        raise ValueError("holds an invisible character, a name of more than 255 bytes, or more than 64 folders")
    if TRASH in map(str.casefold, parts):
        raise ValueError("is in the trash, which only undo and empty_trash reach")
    return "/".join(parts)


def _names_a_file(path: str) -> str:
    if not path:
        raise ValueError("should name a file")
    return path


_File = Annotated[str, AfterValidator(_inside), AfterValidator(_names_a_file)]


class _Folder(arguments.Arguments):
    path: Annotated[str, AfterValidator(_inside)] = ""


class _One(arguments.Arguments):
    path: _File


class _Text(_One):
    content: str


class _Two(arguments.Arguments):
    source: Annotated[_File, Field(validation_alias=AliasChoices("source", "from"))]
    destination: Annotated[_File, Field(validation_alias=AliasChoices("destination", "to"))]


def path_of(action: Action, may_be_the_root: bool = False) -> str:
    args = _with_target(action)
    return arguments.parse(args, _Folder).path if may_be_the_root else arguments.parse(args, _One).path


def step_of(action: Action) -> Step:
    if action.inverse:
        return Step(**action.content["args"])
    match verb := verb_of(action.content["type"]):
        case "create" | "write":
            text = arguments.parse(_with_target(action), _Text)
            return Step(text.path if verb == "write" else None, text.path, text.content)
        case "copy" | "move":
            two = arguments.parse(arguments.args_of(action), _Two)
            if two.source == two.destination:
                raise Unfit("the source and the destination are the same file")
            return Step(place=two.destination, copy=two.source) if verb == "copy" else Step(two.source, two.destination)
        case "delete":
            return Step(path_of(action))
    raise Unfit(f"the files connector cannot {verb}. {did_you_mean(verb, VERBS)}")


def _with_target(action: Action) -> Json:
    args, target = arguments.args_of(action), action.content.get("target")
    path = target.get("id") if isinstance(target, dict) else target
    if path is not None and args.get("path", path) != path:
        raise Unfit("target and args.path name different files; give one of them")
    return {"path": path} | args
