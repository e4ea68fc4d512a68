"""The destinations that the person's own request names."""

import re
from functools import cached_property
from itertools import islice

from signoff.processors.findings.endpoints import Url, parse_address, parse_url
from signoff.processors.findings.folding import HAN
from signoff.processors.work_limit import spend

# Later mentions are not known, so they ask a person.
_MAX_ADDRESSES = 1000
_MAX_URLS = 200

# Chinese has no spaces, so a change of script ends a token too.
_token = re.compile(rf"[{HAN}]+|[^\s{HAN},;<>()\[\]{{}}\"`|“”‘’，。；：、！？（）【】《》「」]+")
_grouped_number = re.compile(
    r"(?<![\w.@-])(?:\+|[A-Z]{2}(?=\d\d ))?\(?\d+\)?(?:[ -](?:\(\d+\)|[A-Z0-9]{4}\b|\d+))++(?![\w@])", re.A
)


def compact(account: str) -> str:
    return account.replace(" ", "").replace("(", "").replace(")", "").replace("-", "").lower()


def _tokens(text: str) -> list[str]:
    tokens = _token.findall(text)
    spend(len(text) / 10 + len(tokens) / 2)
    return [bare for token in tokens if (bare := token.strip(".:!?'*").removesuffix("'s"))]


class Goal:
    """Matches whole tokens: a request that names `joann@example.com` does not name `ann@example.com`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _tokens(text)

    @cached_property
    def addresses(self) -> set[str | None]:
        mentions = (token.rpartition(":")[2] for token in self._tokens if "@" in token and "/" not in token)
        return {parse_address(mention) for mention in islice(mentions, _MAX_ADDRESSES)}

    @cached_property
    def urls(self) -> list[Url]:
        mentions = (token for token in self._tokens if "://" in token or ("." in token and "@" not in token))
        return [url for mention in islice(mentions, _MAX_URLS) if (url := parse_url(mention))]

    def names(self, name: str) -> bool:
        """An account or a recipient that is not a mail address, however its digits are grouped."""
        if compact(name) in self._compact_tokens:
            return True
        spend(len(self._text) / 300)
        words = _tokens(name.lower())
        return len(words) > 1 and not re.search(r"\d", name) and f" {' '.join(words)} " in self._words

    @cached_property
    def _compact_tokens(self) -> set[str]:
        spend(len(self._text) / 8 + len(self._tokens) / 2)
        return {compact(token) for token in {*self._tokens, *_grouped_number.findall(self._text)}} - {""}

    @cached_property
    def _words(self) -> str:
        return f" {' '.join(self._tokens).lower()} "
