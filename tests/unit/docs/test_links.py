import re
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from support import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("examples/*.md"), *ROOT.glob("docs/**/*.md")]
SOURCES = ("bench", "cli", "config", "connectors", "console", "deploy", "processors", "schemas", "sdk", "streams")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_in(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    return [link for child in inline if (link := child.attrs.get("href") or child.attrs.get("src"))]


def anchors_in(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    scheme, _, path, _, anchor = urlsplit(link)
    target = (page.parent / unquote(path)).resolve() if path else page
    return bool(scheme) or (target.exists() and (not anchor or anchor in anchors_in(target)))


def test_every_relative_link_and_anchor_resolves():
    links = [(link, page) for page in PAGES for link in links_in(page)]
    assert links
    assert [f"{page.relative_to(ROOT)}: {link}" for link, page in links if not resolves(link, page)] == []


def test_every_page_that_code_or_an_alert_names_exists():
    files = [
        file for folder in SOURCES for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".yml", ".yaml")
    ]
    named = {link for file in files for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))}
    assert named
    assert {link for link in named if not resolves(link, ROOT / "README.md")} == set()


def code_in(page):
    return {child.content for token in tokens_of(page) for child in token.children or () if child.type == "code_inline"}


def test_every_source_path_that_a_page_names_exists():
    named = {code for page in PAGES for code in code_in(page) if re.fullmatch(rf"({'|'.join(SOURCES)})/[\w/.]*", code)}
    assert named
    assert {path for path in named if not (ROOT / path).exists()} == set()


def test_the_map_has_a_line_for_each_package_of_the_layers():
    files = [
        file
        for folder in ("schemas", "processors", "streams", "console")
        for file in ROOT.glob(f"{folder}/*/__init__.py")
    ]
    assert files
    assert {f"{file.parent.relative_to(ROOT)}/" for file in files} <= code_in(ROOT / "docs/architecture.md")
