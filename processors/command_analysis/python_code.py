"""Whether inline Python plainly stays inside the project, and which files it names.

The code is parsed and never run. It may use only what python_code.toml allows, and may open only files whose names can
be read from its text. What a package outside the standard library does is not known, as with `pytest`.
"""

import ast
import builtins
import posixpath
import re
import sys
import warnings
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Unreadable, expect
from signoff.processors.command_analysis.tables import table, words
from signoff.processors.work_limit import spend

MAX_NAMES = 32  # of files, that one expression may stand for
MAX_DEPTH = 12

_TEMPORARY = "/tmp/temporary"
_READING_METHODS = ("read_text", "read_bytes", "iterdir", "glob", "rglob")
_WRITING_METHODS = ("write_text", "write_bytes", "mkdir", "touch")
_OPENERS = {"open": "file", "tarfile.open": "name"}
_LISTERS = ("glob.glob", "os.listdir", "os.walk", "xml.etree.ElementTree.parse", "py_compile.compile")
_PLACED = {*_OPENERS, *_LISTERS, "os.makedirs", "getattr"}  # allowed only where their arguments can be seen
_FORMATS = "csv|json|excel|parquet|html|xml|latex|markdown|feather|hdf|stata|orc|netcdf|zarr|table|fwf|file"
_SAVES = re.compile(rf"to_(?:{_FORMATS}|string)|write_(?:{_FORMATS})|save\w*|tofile|imsave|imwrite|(?:open_)?memmap")
_LOADS = re.compile(rf"read_(?:{_FORMATS})|load|loadtxt|loadmat|genfromtxt|fromfile|imread")
_FILE_KEYWORD = re.compile(r"\w*(?:path|file|buf)\w*|f|fp|fname|io|excel_writer")
_STREAMS = ("open", "io.StringIO", "io.BytesIO", "sys.stdin", "sys.stdout")
_SECRET_SETTING = re.compile(r"\w*(?:secret|(?:secret|api|private)_key)")
_SPECIAL_NAME = re.compile(r"__(?:main|init|pycache|version|name)__")
_CODE_IN_TEXT = re.compile(r"""['"]|\b(?:exec|eval|open|getattr|chr|compile|input)\b""")
_LOOKS_LIKE_PATH = re.compile(r"~[\w/]|\.\.(?:/|$)|/(?:etc|home|Users|root|var|usr|opt|proc|sys|dev|mnt|srv|run)\b")


class Files(NamedTuple):
    named: set[str]
    changed: set[str]


def files_of(code: str, project: frozenset[str]) -> Files | None:
    """None unless the code is plain. `project` holds the names that the project goes by."""
    spend(100 + 2 * len(code))
    try:
        with warnings.catch_warnings(action="ignore"):  # a warning would quote the code
            tree = ast.parse(code)
        return _Code(tree, project).files
    except (Unreadable, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_own_module(name: str, project: frozenset[str]) -> bool:
    return name.lower() in project or name in _known("project_packages")


class _Code:
    def __init__(self, tree: ast.Module, project: frozenset[str]) -> None:
        self.project, self.files = project, Files(set(), set())
        self.imported: dict[str, str] = {}
        self.values: dict[str, list[ast.expr | None]] = defaultdict(list)  # None for a value that cannot be seen
        self.only_prints = all(map(_imports_or_prints, tree.body))
        nodes = list(ast.walk(tree))
        spend(6 * len(nodes))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        for node in nodes:
            self.bind(node)
        self.evaluates_text = any(meaning.startswith("sympy") for meaning in self.imported.values())
        for node in nodes:
            self.check(node)

    def bind(self, node: ast.AST) -> None:
        match node:
            case ast.Import():
                for alias in node.names:
                    root = alias.name.partition(".")[0]
                    self.take_import(alias.asname or root, alias.name if alias.asname else root, alias.name)
            case ast.ImportFrom():
                for alias in node.names:
                    expect(alias.name != "*" and not node.level)
                    self.take_import(alias.asname or alias.name, *[f"{node.module}.{alias.name}"] * 2)
            case ast.Name(ctx=ast.Store()):
                self.values[node.id].append(self.value_given(node))
            case ast.arg():
                self.values[node.arg].append(None)
            case ast.Match():  # its patterns read attributes and bind names in ways of their own
                raise Unreadable

    def take_import(self, name: str, meaning: str, loaded: str) -> None:
        expect(self.imported.setdefault(name, meaning) == meaning and not hasattr(builtins, name))
        expect(self.is_free(loaded) or _is_member(loaded) or _leads_to_member(loaded))
        if self.is_free(loaded):
            root, *parts = loaded.split(".")
            for part in parts:  # the project's private functions can do no more than its others
                _check_attribute(part.removeprefix("_") if is_own_module(root, self.project) else part)

    def is_free(self, dotted: str) -> bool:
        """Whether any public member of its package may be used. Any installed package may be imported and printed."""
        root = dotted.partition(".")[0]
        if root in sys.stdlib_module_names and root != "test":
            return root in _known("modules")
        reaches = not _known("reaching_packages").isdisjoint((root, root.partition("_")[0]))
        return self.only_prints or not reaches or is_own_module(root, self.project)

    def value_given(self, name: ast.Name) -> ast.expr | None:
        match self.parents[name]:
            case ast.Assign(value=value) | ast.withitem(context_expr=value):
                return value
            case ast.For(iter=items) | ast.comprehension(iter=items):
                return ast.Starred(items)
        return None

    def dotted(self, node: ast.AST) -> str:
        """`os.path.join` for `path.join`, after `from os import path`."""
        steps = ""
        while isinstance(node, ast.Attribute):
            steps, node = f".{node.attr}{steps}", node.value
            expect(steps.count(".") < MAX_DEPTH)
        return (self.imported.get(node.id, node.id) if isinstance(node, ast.Name) else "?") + steps

    def check(self, node: ast.AST) -> None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.check_text(node.value)
        match node:
            case ast.Name(ctx=ast.Load()):
                self.check_name(node)
                self.check_transfer(node, self.imported.get(node.id, "").partition(".")[2].rpartition(".")[2])
            case ast.Attribute():
                self.check_method(node)
                self.check_transfer(node, node.attr)
            case ast.keyword(arg=str(name)):
                expect("pickle" not in name and name != "weights_only")
            case ast.Constant(value=str(text)) if 0 < len(text) <= paths.MAX_NAME and len(text.split()) == 1:
                expect("://" not in text)
                if _LOOKS_LIKE_PATH.match(text) or (not text.startswith(("/", "~", "$", "..")) and "$" not in text):
                    self.files.named.add(text)

    def check_text(self, text: str) -> None:
        """Some packages evaluate a string, and SymPy does so nearly everywhere."""
        expect("__" not in _SPECIAL_NAME.sub("", text))
        expect(not (self.evaluates_text and _CODE_IN_TEXT.search(text)))

    def check_transfer(self, function: ast.expr, name: str) -> None:
        """A function such as `read_csv` or `to_html` takes a file's name, or an address."""
        changes, root = bool(_SAVES.fullmatch(name)), self.dotted(function).partition(".")[0]
        if not (changes or _LOADS.fullmatch(name)) or root in ("json", "tomllib", "tomli", "yaml"):
            return
        expect(changes or root != "torch")  # it loads pickles
        call = self.call_of(function)
        keywords = [keyword.value for keyword in call.keywords if _FILE_KEYWORD.fullmatch(keyword.arg or "")]
        for file in (call.args[1:2] if changes and root == "torch" else call.args[:1]) + keywords:
            if not isinstance(file, ast.Dict) and not self.is_stream(file):
                self.take_file(file, changes=changes)

    def is_stream(self, node: ast.expr) -> bool:
        values = self.values.get(node.id) if isinstance(node, ast.Name) else None
        makers = [value.func if isinstance(value, ast.Call) else value for value in values or [node]]
        spend(len(makers))
        return all(maker and self.dotted(maker) in _STREAMS for maker in makers)

    def check_name(self, name: ast.Name) -> None:
        node: ast.AST = name
        dotted = self.dotted(name)
        if name.id in self.imported and not self.is_free(dotted):
            while not _is_member(dotted):
                node = self.parents[node]
                expect(isinstance(node, ast.Attribute))
                dotted = self.dotted(node)
        elif name.id not in self.imported and dotted not in _PLACED:
            is_special = hasattr(builtins, name.id) or name.id.startswith("__") or name.id in ("help", "license")
            expect(not is_special or name.id in _known("builtins") or re.fullmatch("[A-Z][A-Za-z]+", name.id))
        if dotted in _PLACED or dotted.startswith("tempfile."):
            self.check_call(dotted, self.call_of(node))

    def call_of(self, function: ast.AST) -> ast.Call:
        call = self.parents[function]
        if not isinstance(call, ast.Call) or call.func is not function:
            raise Unreadable
        expect(all(keyword.arg for keyword in call.keywords) and ast.Starred not in map(type, call.args))
        return call

    def check_call(self, function: str, call: ast.Call) -> None:
        if function == "getattr":
            attribute = _argument(call, 1, "")
            text = attribute.value if isinstance(attribute, ast.Constant) else None
            expect(isinstance(text, str) and text not in (*_READING_METHODS, *_WRITING_METHODS, "open", "replace"))
            _check_attribute(str(text))
        elif function.startswith("tempfile."):
            expect(len(call.args) <= 1 and not any(keyword.arg in ("dir", "prefix") for keyword in call.keywords))
        elif function not in _OPENERS:
            expect(not any(keyword.arg in ("root_dir", "cfile") for keyword in call.keywords) and len(call.args) == 1)
            self.take_file(call.args[0], changes=function == "os.makedirs", lists=True)
        elif (file := _argument(call, 0, _OPENERS[function])) or function == "open":
            self.take_file(file, changes=_writes(_argument(call, 1, "mode")))

    def check_method(self, node: ast.Attribute) -> None:
        dotted = self.dotted(node)
        if _is_member(dotted) or _leads_to_member(dotted):
            return
        _check_attribute(node.attr)
        if node.attr == "replace":  # with one argument it is a path's, and overwrites a file
            call = self.call_of(node)
            expect(len(call.args) != 1 and not any(keyword.arg == "target" for keyword in call.keywords))
            expect(not dotted.startswith("pathlib."))
        elif node.attr == "open" and dotted.startswith("PIL."):
            self.take_file(_argument(self.call_of(node), 0, "fp"), changes=False)
        elif node.attr == "open":
            self.take_file(node.value, changes=_writes(_argument(self.call_of(node), 0, "mode")))
        elif node.attr in (*_READING_METHODS, *_WRITING_METHODS):
            self.take_file(node.value, changes=node.attr in _WRITING_METHODS)

    def take_file(self, node: ast.expr | None, *, changes: bool, lists: bool = False) -> None:
        names = self.names(node, 0)
        expect(not any(re.match(r"\w+:", name) or (changes and re.search(r"[*?\[]", name)) for name in names))
        expect(lists or not any(posixpath.basename(name) in ("*", "**") for name in names))  # it may be `.env`
        self.files.named.update(names)
        self.files.changed.update(names if changes else ())

    def names(self, node: ast.expr | None, depth: int) -> list[str]:
        """Every file name that the expression can stand for."""
        spend(5)
        expect(depth < MAX_DEPTH)
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.Name() if self.values.get(node.id) and node.id not in self.imported:
                found = [name for value in self.values[node.id] for name in self.names(value, depth + 1)]
                expect(len(found) <= MAX_NAMES)
                return found
            case ast.Starred(value=ast.List(elts=items) | ast.Tuple(elts=items)):
                return [name for item in items for name in self.names(item, depth + 1)]
            case ast.Starred(value=ast.Call(func=function, args=[argument])):
                if self.dotted(function) in ("sorted", "list"):
                    return self.names(ast.Starred(argument), depth + 1)
                if self.dotted(function) == "glob.glob":
                    return self.names(argument, depth + 1)
                if isinstance(function, ast.Attribute) and function.attr in ("glob", "rglob"):
                    return self.joined([function.value, argument], depth)
            case ast.BinOp(op=ast.Div()):
                return self.joined([node.left, node.right], depth)
            case ast.Attribute(attr="name") if self.names(node.value, depth + 1) == [_TEMPORARY]:
                return [_TEMPORARY]
            case ast.Call() if self.dotted(node.func) in ("pathlib.Path", "os.path.join", "str"):
                return self.joined(node.args, depth)
            case ast.Call() if self.dotted(node.func).startswith("tempfile."):
                return [_TEMPORARY]
        raise Unreadable

    def joined(self, parts: list[ast.expr], depth: int) -> list[str]:
        names = [""]
        for part in parts:
            ends = self.names(part, depth + 1)
            expect(len(names) * len(ends) <= MAX_NAMES)
            names = [posixpath.join(name, end) for name in names for end in ends]
        expect(all(len(name) <= 4 * paths.MAX_NAME for name in names))
        return names


def _imports_or_prints(statement: ast.stmt) -> bool:
    calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    binds = any(isinstance(node, ast.Store | ast.Lambda) for node in ast.walk(statement))
    prints = all(isinstance(function, ast.Name) and function.id in ("print", "dir", "hasattr") for function in calls)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.Expr) and prints and not binds


def _check_attribute(name: str) -> None:
    bare = name.lstrip("_")
    is_module = bare in sys.stdlib_module_names and bare not in _known("modules") | _known("ordinary_attributes")
    expect(name in _known("dunders") or not (name.startswith("_") or is_module or _acting().fullmatch(bare)))
    expect(not ((name.isupper() and paths.is_secret_variable(name)) or _SECRET_SETTING.fullmatch(name)))


def _argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    named = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return call.args[position] if position < len(call.args) else next(named, None)


def _writes(mode: ast.expr | None) -> bool:
    return mode is not None and not (isinstance(mode, ast.Constant) and mode.value in ("r", "rb", "rt", "r:gz"))


def _is_member(dotted: str) -> bool:
    module, _, name = dotted.rpartition(".")
    return dotted in _known("members") or (name.isupper() and module in _containers())


def _leads_to_member(dotted: str) -> bool:
    return dotted in _containers()


@cache
def _containers() -> frozenset[str]:
    return frozenset(member.rsplit(".", n)[0] for member in _known("members") for n in range(1, member.count(".") + 1))


@cache
def _known(name: str) -> frozenset[str]:
    return frozenset(words(table("python_code.toml")[name]))


@cache
def _acting() -> re.Pattern[str]:
    return re.compile(table("python_code.toml")["acting_attributes"], re.VERBOSE)
