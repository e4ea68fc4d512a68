"""Facts about an SQL query. The database is not known, so the query is read as each common one would read it."""

import logging
import re
from functools import cache
from itertools import groupby
from typing import Any

from signoff.processors.command_analysis.effects import Effect, Unreadable
from signoff.processors.command_analysis.tables import table, words
from signoff.processors.work_limit import Exhausted, spend

MAX_CHARACTERS = 16 * 1024
MAX_TOKENS = 2000
STEPS_PER_TOKEN = 20
DIALECTS = ("postgres", "mysql", "sqlite")

# MySQL runs what is inside /*! */, and databases disagree on which controls end a comment.
_HIDING_PLACES = re.compile(r"/\*M?!|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]|\r(?!\n)")
_KEY = re.compile(r"(?i:(?:^|_)(?:id|pk|key|[ug]uid|rowid|sku|slug|email|username|number|no|code|isbn))$|[a-z]I[dD]$")
_SECRET = re.compile(r"secret|passw|key|token|conninfo|\.", re.I)
_EXPLAIN = re.compile(r"\A\s*EXPLAIN\s+(?:\([\w\s,]*\)\s*|(?:ANALY[SZ]E|VERBOSE|QUERY PLAN|FORMAT=\w+)\s+)*+", re.I)


def sql_facts(query: str) -> dict[str, Any]:
    """See docs/policy/packs.md for the meaning of each fact."""
    effects: set[Effect] = set()
    statements: list[str] = []
    tables: set[str] = set()
    try:
        for trees in _readings(query):
            statements = statements or [tree.key for tree, _ in trees]
            for tree, tokens in trees:
                effects |= _effects(tree, tokens)
                tables |= {node.name.lower() for node in tree.walk() if node.key == "table" and node.name}
    except Unreadable:
        effects = {Effect.UNKNOWN}
    if tables & _known("credential_tables"):
        effects.add(Effect.CREDENTIALS)
    effects.discard(Effect.READS)
    if len(statements) == 1 and _only_plans(query):
        effects -= {Effect.EDITS, Effect.DESTROYS}
    return {
        "parsed": bool(statements),
        "read_only": not effects,
        "effects": sorted(map(str, effects)),
        "statements": statements,
        "tables": sorted(tables),
    }


def _only_plans(query: str) -> bool:
    explain = _EXPLAIN.match(query)
    return explain is not None and "analy" not in explain[0].lower()


def _readings(query: str) -> list[list[tuple[Any, list[Any]]]]:
    """The statements of the query, once for each dialect that parses all of them."""
    from sqlglot import Dialect

    _silence_sqlglot()
    if len(query) > MAX_CHARACTERS or _HIDING_PLACES.search(query):
        raise Unreadable
    query = _EXPLAIN.sub("", query)
    readings, counts = [], set()
    for dialect in map(Dialect.get_or_raise, DIALECTS):
        statements = _split(dialect, query)
        counts.add(len(statements))
        try:
            readings.append([(_parse(dialect, tokens, query), tokens) for tokens in statements])
        except Unreadable:
            continue
    # Where dialects disagree on the number of statements, one of them takes a statement for a string or a comment.
    if not readings or len(counts) > 1 or counts == {0}:
        raise Unreadable
    # sqlglot keeps what it cannot parse as an opaque command; a dialect that understood it knows better.
    return [trees for trees in readings if all(tree.key != "command" for tree, _ in trees)] or readings


def _split(dialect: Any, query: str) -> list[list[Any]]:
    spend(100 + 3 * len(query))
    try:
        tokens = dialect.tokenize(query)
    except Exception as error:
        raise Unreadable from error
    if len(tokens) > MAX_TOKENS:
        raise Unreadable
    runs = groupby(tokens, lambda token: token.token_type.name == "SEMICOLON")
    return [list(run) for is_separator, run in runs if not is_separator]


def _parse(dialect: Any, tokens: list[Any], query: str) -> Any:
    spend(100 + 15 * len(tokens))
    try:
        parser = _bounded(dialect.parser_class)(dialect=dialect)
        parser.steps_left = STEPS_PER_TOKEN * len(tokens)
        (tree,) = parser.parse(tokens, query)
    except Exhausted:
        raise
    except Exception as error:  # besides its own errors, sqlglot lets RecursionError and others out on odd input
        raise Unreadable from error
    if tree is None:
        raise Unreadable
    return tree


@cache
def _bounded(parser_class: Any) -> Any:
    """The parser backtracks, on some nestings exponentially, and has no bound of its own on that."""

    def advance(parser: Any, times: int = 1) -> None:
        spend(10)
        parser.steps_left -= 1
        if parser.steps_left < 0:
            raise Unreadable
        parser_class._advance(parser, times)

    return type(parser_class.__name__, (parser_class,), {"_advance": advance})


def _effects(tree: Any, tokens: list[Any]) -> set[Effect]:
    by_node = _effects_of("nodes")
    if tree.key == "command":
        return {_effects_of("commands").get(tree.name.lower(), Effect.UNKNOWN)}
    if tree.key == "pragma":
        is_read = len(tokens) > 1 and tokens[1].text.lower() in _known("reading_pragmas")
        return {Effect.READS if is_read else Effect.UNKNOWN}
    effects = {by_node.get(tree.key, Effect.UNKNOWN)}
    for node in tree.walk():
        effects.add(by_node.get(node.key, Effect.READS))
        if _overwrites(node):
            effects.add(Effect.DESTROYS)
        elif _may_act(node):
            effects.add(Effect.UNKNOWN)
        elif _holds_credentials(node):
            effects.add(Effect.CREDENTIALS)
    # SQL Server needs no semicolon, so what looks like an alias here may begin a statement there.
    bare = {token.text.lower() for token in tokens if token.token_type.name not in ("STRING", "IDENTIFIER")}
    if effects == {Effect.READS} and bare & _known("changing_words"):
        effects.add(Effect.UNKNOWN)
    return effects


def _may_act(node: Any) -> bool:
    if node.key == "column":
        return bool(node.table) and node.name.lower() == "nextval"
    return node.key.startswith("anonymous") and not _is_pure(node)


def _holds_credentials(node: Any) -> bool:
    if node.key == "table":
        return f"{node.db}.{node.name}".lower() in _known("credential_tables")
    return node.key == "column" and node.name.lower() in _known("credential_columns")


def _overwrites(node: Any) -> bool:
    if node.key == "insert":
        return bool(node.args.get("overwrite")) or str(node.args.get("alternative")).upper() == "REPLACE"
    return node.key == "update" and not _chooses_rows(node)


def _chooses_rows(update: Any) -> bool:
    """Whether every row that it changes has a named value in a key of its own table."""
    where, target = update.args.get("where"), update.this
    if where is None:
        return False
    is_alone = sum(node.key == "table" for node in update.walk(prune=lambda node: node.key == "select")) == 1
    names = {target.alias_or_name.lower(), *([""] if is_alone else [])}
    return _names_keys(where.this, names)


def _names_keys(condition: Any, tables: set[str]) -> bool:
    condition = condition.unnest()
    if condition.key in ("and", "or"):
        return (any if condition.key == "and" else all)(_names_keys(part, tables) for part in condition.flatten())
    if condition.key == "in":
        return (
            _is_key(condition.this, tables)
            and bool(condition.expressions)
            and all(map(_is_value, condition.expressions))
        )
    if condition.key == "eq":
        sides = (condition.left, condition.right)
        return any(_is_key(column, tables) and _is_value(value) for column, value in (sides, sides[::-1]))
    return False


def _is_key(node: Any, tables: set[str]) -> bool:
    """The schema is not known, so a key is a column that is named like one."""
    return node.key == "column" and node.table.lower() in tables and bool(_KEY.search(node.name))


def _is_value(node: Any) -> bool:
    node = node.this if node.key in ("cast", "neg") else node
    return node.key in ("literal", "placeholder", "parameter") or (node.key == "column" and node.name.startswith("$"))


def _is_pure(function: Any) -> bool:
    name = function.name.lower()
    if name == "current_setting":  # some settings hold a password
        return all(node.key == "literal" and not _SECRET.search(node.name) for node in function.expressions[:1])
    return name in _known("pure_functions") or bool(re.fullmatch(table("sql.toml")["pure_families"], name, re.VERBOSE))


@cache
def _known(name: str) -> frozenset[str]:
    return frozenset(words(table("sql.toml")[name]))


@cache
def _effects_of(name: str) -> dict[str, Effect]:
    return {word: Effect(effect) for effect, text in table("sql.toml")[name].items() for word in words(text)}


@cache
def _silence_sqlglot() -> None:
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # its warnings quote the query, secrets and all
