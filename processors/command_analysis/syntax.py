"""Shell text as a flat list of calls, assignments and redirections.

tree-sitter-bash is forgiving where bash is not (backticks, here-documents, escaped line breaks). So this reads only the
constructs that it lists, and checks that the tree leaves nothing out that bash would act on.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from signoff.processors.command_analysis.effects import Unreadable
from signoff.processors.work_limit import spend

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARACTERS = 16 * 1024
MAX_DEPTH = 100
MAX_HEREDOCS = 4
MAX_OPERATORS = 1000  # the parser recovers from errors among them in quadratic time

_GROUPS = frozenset(
    {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"}
    | {"if_statement", "elif_clause", "else_clause", "while_statement", "do_group", "variable_assignments"}
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_HEREDOC_START = re.compile(r"""<<-?[ \t]*(?:'\w{1,40}'|"\w{1,40}"|\w{1,40})(?=[ \t\n])""", re.ASCII)
_WORD_GAP = re.compile(r"(?:\\\n)*+[ \t](?:[ \t]|\\\n)*+")
_STATEMENT_GAP = re.compile(r"(?:[ \t\n]|(?<=[ \t])\\\n)*+")
_BARE = re.compile(r"""(?:[^ \t\n\\'"`$;&|<>()]|\\[^\n])*+\$?""")
_QUOTED = re.compile(r"""(?:[^\\"`$]|\\.|\$(?![\w({\[\\]))*+""", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\w+|[@*#?$!-]|\{#?\w+(?:(?::?[-+]|##?|%%?|//?)[\w./*?:,@+-]*)?\})", re.ASCII)
_ARITHMETIC = re.compile(r"\$\(\([\d +*/%-]*\)\)")  # a name in there is evaluated, and its value can run a command
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Word(NamedTuple):
    text: str  # without quotes and escapes; what the shell would fill in stays as it was written
    literal: bool = True
    loose: bool = False  # the shell may make any words of it, options among them


class Call(NamedTuple):
    words: list[Word]
    stdin: Word | None = None  # a here-document


@dataclass
class Script:
    calls: list[Call] = field(default_factory=list)
    assignments: list[tuple[str, Word]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)
    argv: list[str] = field(default_factory=list)  # empty unless the script is one call of literal words


def parse(text: str) -> Script:
    from tree_sitter import Parser

    _expect(len(text) <= MAX_CHARACTERS and not _CONTROLS.search(text))
    operators = sum(map(text.count, "|&()<>["))
    _expect(text.count("<<") <= MAX_HEREDOCS and operators <= MAX_OPERATORS)
    spend(30 + len(text) + operators**2 / 20)
    reader = _Reader(text.encode())
    root = Parser(_bash()).parse(reader.source).root_node
    _expect(not root.has_error and not reader.source[: root.start_byte].strip())
    reader.statement(root, 0)
    script = reader.script
    if [node.type for node in root.children] == ["command"] and len(script.calls) == 1:
        words = script.calls[0].words
        if len(words) == root.children[0].child_count and all(word.literal for word in words):
            script.argv = [word.text for word in words]
    return script


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _expect(condition: object) -> None:
    if not condition:
        raise Unreadable


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.script = Script()

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def gaps(self, nodes: list["Node"]) -> Iterator[str]:
        return (self.source[left.end_byte : right.start_byte].decode() for left, right in pairwise(nodes))

    def statement(self, node: "Node", depth: int) -> None:
        _expect(depth < MAX_DEPTH)
        if node.type in _GROUPS:
            _expect(node.child_count == 0 or node.children[0].type != "((")
            self.statements(node, depth)
        elif node.type == "command":
            self.command(node, depth)
        elif node.type == "test_command":
            self.test(node, depth)
        elif node.type == "variable_assignment":
            name, _, *value = node.children
            _expect(name.type == "variable_name" and not any(self.gaps(node.children)))
            self.script.assignments.append((self.text(name), self.word(value[0], depth + 1) if value else Word("")))
        elif node.type == "declaration_command":
            _expect(node.children[0].type == "export")
            self.statements(node, depth)
        elif node.type == "for_statement":
            variable, *values, body = node.named_children
            self.script.assignments.append((self.text(variable), Word("")))
            self.script.inputs += [self.word(value, depth + 1) for value in values]
            self.statement(body, depth + 1)
        elif node.type == "file_redirect":
            self.redirect(node, depth)
        elif node.type == "herestring_redirect":
            self.word(node.children[-1], depth + 1)
        elif node.type == "heredoc_redirect":
            self.heredoc(node, depth)
        else:
            starts_a_word = self.source[node.start_byte - 1 : node.start_byte] in b" \t\n;"
            _expect(node.type == "comment" and starts_a_word)

    def statements(self, node: "Node", depth: int) -> None:
        _expect(all(map(_STATEMENT_GAP.fullmatch, self.gaps(node.children))))
        for child in node.named_children:
            self.statement(child, depth + 1)

    def command(self, node: "Node", depth: int) -> None:
        _expect(all(map(_WORD_GAP.fullmatch, self.gaps(node.children))))
        words = []
        for child in node.children:
            if child.type == "variable_assignment" or child.type.endswith("_redirect"):
                self.statement(child, depth + 1)
            else:
                words.append(self.word(child, depth + 1))
        self.script.calls.append(Call(words))

    def test(self, node: "Node", depth: int) -> None:
        parts, pending = [], node.children[::-1]
        while pending:
            part = pending.pop()
            if part.type in ("unary_expression", "binary_expression"):
                pending += part.children[::-1]
            else:
                parts.append(part)
        _expect(all(map(_WORD_GAP.fullmatch, self.gaps(parts))))
        plain = ("[", "]", "[[", "]]", "=", "==", "!=", "!", "test_operator")
        words = [Word(self.text(part)) if part.type in plain else self.word(part, depth + 1) for part in parts]
        self.script.calls.append(Call(words))

    def redirect(self, node: "Node", depth: int) -> None:
        operator, *targets = (child for child in node.children if child.type != "file_descriptor")
        if operator.type in (">&-", "<&-") and not targets:
            return
        # The tree files the arguments that follow a redirection under it, where no call would see them.
        _expect(len(targets) == 1 and not any("\n" in gap for gap in self.gaps(node.children)))
        if operator.type not in (">&", "<&") or targets[0].type != "number":
            files = self.script.inputs if operator.type == "<" else self.script.outputs
            files.append(self.word(targets[0], depth + 1))

    def heredoc(self, node: "Node", depth: int) -> None:
        start = _HEREDOC_START.match(self.text(node))
        if not start or not self.script.calls:
            raise Unreadable
        delimiter = start[0].lstrip("<- \t")
        first, *lines = self.text(node).split("\n")
        ends = [(line.lstrip("\t") if start[0].startswith("<<-") else line) == delimiter.strip("'\"") for line in lines]
        _expect(ends[-1:] == [True] and sum(ends) == 1 and self.source[node.end_byte : node.end_byte + 1] in b"\n")
        body = "\n".join(lines[:-1])
        _expect(delimiter[0] in "'\"" or not re.search(r"[$`\\]", body))
        self.script.calls[-1] = self.script.calls[-1]._replace(stdin=Word(body))
        for child in node.named_children:
            if child.type not in ("heredoc_start", "heredoc_body", "heredoc_end"):
                _expect(child.end_byte <= node.start_byte + len(first.encode()))
                self.statement(child, depth + 1)

    def word(self, node: "Node", depth: int) -> Word:
        spend(8)
        _expect(depth < MAX_DEPTH)
        text = self.text(node)
        match node.type:
            case "word" | "number" | "variable_name" if node.child_count == 0:
                _expect(_BARE.fullmatch(text))
                unescaped = _ESCAPE.sub("_", text)
                has_wildcard = any(wildcard in unescaped for wildcard in "*?[")
                return Word(_ESCAPE.sub(r"\1", text), not has_wildcard, has_wildcard and unescaped[0] in "*?[-")
            case "raw_string":
                return Word(text[1:-1])
            case "string":
                return self.string(node, depth)
            case "concatenation" | "command_name":
                _expect(not any(self.gaps(node.children)))
                parts = [self.word(child, depth + 1) for child in node.children]
                bare = "".join(self.text(child) for child in node.children if child.type == "word")
                has_braces = "{" in bare and ("," in bare or ".." in bare)
                literal = not has_braces and all(part.literal for part in parts)
                return Word("".join(part.text for part in parts), literal, has_braces or any(p.loose for p in parts))
            case "simple_expansion" | "expansion":
                _expect(_VARIABLE.fullmatch(text))
                self.script.variables.append(text)
            case "arithmetic_expansion":
                _expect(_ARITHMETIC.fullmatch(text))
            case "command_substitution" | "process_substitution":
                _expect(
                    text.startswith(("$(", "<(", ">(")) or (text[0] == "`" and not re.search(r"[`\\#]", text[1:-1]))
                )
                self.statements(node, depth)
                if node.type == "process_substitution":
                    return Word("/dev/fd/63", literal=False)
                text = "$(...)"
            case _:
                _expect(node.type == "brace_expression")
        return Word(text, literal=False, loose=True)

    def string(self, node: "Node", depth: int) -> Word:
        expansions = [child for child in node.named_children if child.type != "string_content"]
        _expect(self.text(node).startswith('"'))
        text, position = "", node.start_byte + 1
        for expansion in expansions:
            text += self.quoted(position, expansion.start_byte) + self.word(expansion, depth + 1).text
            position = expansion.end_byte
        text += self.quoted(position, node.end_byte - 1)
        return Word(text, literal=not expansions, loose=bool(expansions) and "$@" in text)

    def quoted(self, start: int, end: int) -> str:
        text = self.source[start:end].decode()
        _expect(_QUOTED.fullmatch(text))
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text)
