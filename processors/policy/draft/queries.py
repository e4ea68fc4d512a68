"""Tools that run the query that they are given."""

from typing import NamedTuple

from signoff.processors.policy.arguments import searches_text
from signoff.processors.policy.draft.description import MAX_DESCRIPTION
from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.draft.words import CHANGES, NOUNS, listed, plain_words, split
from signoff.processors.policy.variables import QUERY_NAMES

_SQL, _DATABASES, _OTHER_LANGUAGES, _RUNNING = (
    listed("queries", kind) for kind in ("sql", "databases", "other_languages", "running")
)


class Query(NamedTuple):
    language: str
    arguments: tuple[str, ...]  # those that may hold it, if the SQL parser can judge the tool by it; else none


def query_of(tool: Tool) -> Query | None:
    name = plain_words(tool.name)
    about = {*name, *_words(tool.description)}
    takers = [parameter for parameter in tool.parameters if _takes_a_query(parameter)]
    for parameter in takers:
        about |= {*split(parameter), *_words(tool.parameters[parameter].get("description"))}
    is_explicit = any("sql" in split(parameter) for parameter in takers)
    if not is_explicit:
        is_unlisted = tool.input_schema is None and name[-1:] != ["queries"] and bool({"query", "sql"} & set(name))
        if searches_text(tool.name) or not (takers or is_unlisted):
            return None
        if language := about & _OTHER_LANGUAGES:
            return Query(min(language), ()) if takers else None
        if not (about & _SQL or (about & _DATABASES and "query" in name)):
            return None
    # `save_query` and `export_query` do more with it than run it.
    only_runs = all(word in _RUNNING or (word in NOUNS and word != name[0]) for word in name if word in CHANGES)
    arguments = tuple(takers or ("query", "sql"))
    is_parsed = only_runs and len(takers) <= 1 and set(arguments) <= set(QUERY_NAMES)
    return Query("SQL", arguments if is_parsed else ())


def _takes_a_query(parameter: str) -> bool:
    words = [word for word in plain_words(parameter) if word not in ("string", "text")]
    return words[-1:] in (["sql"], ["query"], ["statement"], ["statements"], ["stmt"], ["q"])


def _words(text: object) -> list[str]:
    text = text[:MAX_DESCRIPTION] if isinstance(text, str) else ""
    return [*split(text), *split(text.lower())]  # MySQL and BigQuery whole, too
