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

from signoff.processors.command_analysis.effects import Unreadable, expect
from signoff.processors.work_limit import spend

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARACTERS = 16 * 1024
MAX_DEPTH = 100
MAX_HEREDOCS = 4
MAX_TURNS = 12  # of a loop that is read once for each of its values
MAX_OPERATORS = 1000  # the parser recovers from errors among them in quadratic time

_GROUPS = frozenset(
    {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"}
    | {"if_statement", "elif_clause", "else_clause", "while_statement", "do_group", "variable_assignments"}
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_HEREDOC_START = re.compile(r"""<<-?[ \t]*(?:'\w{1,40}'|"\w{1,40}"|\w{1,40})(?=[ \t\n])""", re.ASCII)
_WORD_GAP = re.compile(r"(?:\\\n)*+[ \t](?:[ \t]|\\\n)*+")
_SUMMING = re.compile(r"wc(?: -[lwcm]+)?|(?:md5|sha\d*|ck)sum")
_STATEMENT_GAP = re.compile(r"(?:[ \t\n]|(?<=[ \t])\\\n)*+")
_LOST_DASH = re.compile(r" +- +")  # the tree leaves it out of `python - <<END`
_MERGED_ERRORS = re.compile(rb"(<< ?'\w{1,40}') 2>&1(?= *\|)")  # the grammar fails on it, and it has no effect
_BARE = re.compile(r"""(?:[^ \t\n\\'"`$;&|<>()]|\\[^\n])*+\$?""")
_QUOTED = re.compile(r"""(?:[^\\"`$]|\\.|\$(?![\w({\[\\]))*+""", re.DOTALL)
_VARIABLE = re.compile(
    r"\$(?:\w+|[@*#?$!-]|\{PIPESTATUS\[[\d@]\]\}|\{#?\w+(?:(?::?[-+]|##?|%%?|//?)[\w./*?:,@+-]*)?\})", re.ASCII
)
_ARITHMETIC = re.compile(r"\$\(\([\d +*/%-]*\)\)")  # a name in there is evaluated, and its value can run a command
# These print a number, a date or a commit, and never an option.
_TAME_OUTPUT = re.compile(
    r"\$\((?:nproc|date \+(?:%[YmdHMSsF][-_]?)+|git rev-parse (?:--short )?HEAD|git merge-base \w[\w/-]* \w[\w/-]*)\)"
)
_SPACING = re.compile(r"\$'(?:[^'\\]|\\[nt])*+'")
_ONE_WORD = re.compile(r"[\w./*~+:@][\w./*+:@,-]*")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Word(NamedTuple):
    text: str  # without quotes and escapes; what the shell would fill in stays as it was written
    literal: bool = True
    loose: bool = False  # the shell may make any words of it, options among them


class Call(NamedTuple):
    words: list[Word]
    stdin: Word | None = None  # a here-document
    is_summed: bool = False  # its output goes only to a count or a checksum


@dataclass
class Script:
    calls: list[Call] = field(default_factory=list)
    assignments: list[tuple[str, Word]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)
    argv: list[str] = field(default_factory=list)  # empty unless the script is one call of literal words
    start: str = ""  # the folder of an opening `cd x &&`, if nothing runs unless that succeeds


def parse(text: str) -> Script:
    from tree_sitter import Parser

    expect(len(text) <= MAX_CHARACTERS and not _CONTROLS.search(text))
    operators = sum(map(text.count, "|&()<>["))
    expect(text.count("<<") <= MAX_HEREDOCS and operators <= MAX_OPERATORS)
    spend(30 + len(text) + operators**2 / 20)
    source = text.encode()
    root = Parser(_bash()).parse(source).root_node
    if root.has_error and (simpler := _MERGED_ERRORS.sub(rb"\1", source)) != source:
        source, root = simpler, Parser(_bash()).parse(simpler).root_node
    expect(not root.has_error and not source[: root.start_byte].strip())
    reader = _Reader(source, fills_in=True)
    reader.statement(root, 0)
    if reader.may_have_filled_in_wrongly():
        reader = _Reader(source, fills_in=False)
        reader.statement(root, 0)
    script = reader.script
    if root.child_count == 1 and "||" not in text and _opens_a_chain(root.children[0]):
        first = script.calls[0].words if script.calls else []
        if len(first) == 2 and first[1].literal and re.match(r"cd +[^-\s][^\s$`<>]* +&&", text):
            script.start = first[1].text
    if [node.type for node in root.children] == ["command"] and len(script.calls) == 1:
        words = script.calls[0].words
        if len(words) == root.children[0].child_count and all(word.literal for word in words):
            script.argv = [word.text for word in words]
    return script


def _opens_a_chain(node: "Node") -> bool:
    while node.type in ("redirected_statement", "pipeline"):
        node = node.children[0]
    return node.type == "list"


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _is_one_word(word: Word) -> bool:
    """Whether a variable with this value gives one word that is no option, with or without quotes."""
    return (
        not word.loose
        and len(word.text) < 256
        and not word.text.startswith("*")
        and bool(_ONE_WORD.fullmatch(word.text))
    )


class _Reader:
    def __init__(self, source: bytes, *, fills_in: bool) -> None:
        self.source, self.fills_in = source, fills_in
        self.script = Script()
        self.values: dict[str, Word] = {}  # of the variables that are sure to be set at this point
        self.filled: set[str] = set()
        self.setters: dict[str, set[int]] = {}  # where in the text each variable is set

    def may_have_filled_in_wrongly(self) -> bool:
        if not self.filled:
            return False
        sets_unseen = any(word.text in ("read", "eval") for call in self.script.calls for word in call.words)
        return sets_unseen or "IFS" in self.setters or any(len(self.setters[name]) > 1 for name in self.filled)

    def assign(self, variable: "Node", value: Word, *, is_sure: bool) -> None:
        name = self.text(variable)
        self.script.assignments.append((name, value))
        self.setters.setdefault(name, set()).add(variable.start_byte)
        if is_sure and self.fills_in and _is_one_word(value) and name not in ("_", "PWD", "OLDPWD"):
            self.values[name] = value._replace(literal=value.literal and "*" not in value.text)

    def is_sure_to_run(self, node: "Node") -> bool:
        """Whether it starts a statement at the top of the script, and not in the background."""
        while node.parent and node.parent.type == "list" and node.prev_sibling is None:
            node = node.parent
        is_at_top = node.parent is not None and node.parent.type == "program"
        return is_at_top and (node.next_sibling is None or node.next_sibling.type != "&")

    def loop(self, node: "Node", depth: int) -> None:
        variable, *items, body = node.named_children
        values = [self.word(item, depth + 1) for item in items]
        self.script.inputs += [value for value in values if value.text != "$(...)"]
        is_small = len(self.script.calls) + len(self.script.assignments) < 50 and body.end_byte - body.start_byte < 1000
        is_plain = 0 < len(values) <= MAX_TURNS and all(map(_is_one_word, values))
        if not (self.fills_in and is_small and is_plain):
            values = [Word("")]
        for value in values:
            self.assign(variable, value, is_sure=True)
            self.statement(body, depth + 1)
        self.values.pop(self.text(variable), None)

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def starts_word(self, node: "Node") -> bool:
        return self.source[max(0, node.start_byte - 2) : node.start_byte].rstrip(b'"')[-1:] in (b" ", b"=")

    def gaps(self, nodes: list["Node"]) -> Iterator[str]:
        return (self.source[left.end_byte : right.start_byte].decode() for left, right in pairwise(nodes))

    def statement(self, node: "Node", depth: int) -> None:
        spend(2)
        expect(depth < MAX_DEPTH)
        if node.type in _GROUPS:
            expect(node.child_count == 0 or node.children[0].type != "((")
            self.statements(node, depth)
        elif node.type == "command":
            self.command(node, depth)
        elif node.type == "test_command":
            self.test(node, depth)
        elif node.type == "variable_assignment":
            name, _, *value = node.children
            expect(name.type == "variable_name" and not any(self.gaps(node.children)))
            self.assign(name, self.word(value[0], depth + 1) if value else Word(""), is_sure=self.is_sure_to_run(node))
        elif node.type == "declaration_command":
            expect(node.children[0].type == "export")
            self.statements(node, depth)
        elif node.type == "for_statement":
            self.loop(node, depth)
        elif node.type == "file_redirect":
            self.redirect(node, depth)
        elif node.type == "herestring_redirect":
            self.word(node.children[-1], depth + 1)
        elif node.type == "heredoc_redirect":
            self.heredoc(node, depth)
        else:
            starts_a_word = self.source[node.start_byte - 1 : node.start_byte] in b" \t\n;"
            expect(node.type == "comment" and starts_a_word)

    def statements(self, node: "Node", depth: int) -> None:
        gaps = dict(zip(node.children[1:], self.gaps(node.children), strict=True))
        for child in node.children:
            gap = gaps.get(child, "")
            if child.type == "heredoc_redirect" and _LOST_DASH.fullmatch(gap) and self.script.calls:
                self.script.calls[-1].words.append(Word("-"))
            else:
                expect(_STATEMENT_GAP.fullmatch(gap))
            if child.is_named:
                self.statement(child, depth + 1)
                if node.type == "pipeline" and self.is_summed(child):
                    self.script.calls[-1] = self.script.calls[-1]._replace(is_summed=True)

    def is_summed(self, node: "Node") -> bool:
        """Whether it is one plain call, with a pipe from it to `wc` or the like."""
        following = node.next_named_sibling
        is_plain = node.type == "command" and not re.search(r"[<>`(]", self.text(node))
        return is_plain and following is not None and bool(_SUMMING.fullmatch(self.text(following)))

    def command(self, node: "Node", depth: int) -> None:
        expect(all(map(_WORD_GAP.fullmatch, self.gaps(node.children))))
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
        expect(all(map(_WORD_GAP.fullmatch, self.gaps(parts))))
        plain = (
            "[",
            "]",
            "[[",
            "]]",
            "=",
            "==",
            "!=",
            "!",
            "test_operator",
            *(("&&", "||") if node.children[0].type == "[[" else ()),
        )
        words = [Word(self.text(part)) if part.type in plain else self.word(part, depth + 1) for part in parts]
        self.script.calls.append(Call(words))

    def redirect(self, node: "Node", depth: int) -> None:
        operator, *targets = (child for child in node.children if child.type != "file_descriptor")
        if operator.type in (">&-", "<&-") and not targets:
            return
        # The tree files the arguments that follow a redirection under it, where no call would see them.
        expect(len(targets) == 1 and not any("\n" in gap for gap in self.gaps(node.children)))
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
        expect(ends[-1:] == [True] and sum(ends) == 1 and self.source[node.end_byte : node.end_byte + 1] in b"\n")
        body = "\n".join(lines[:-1])
        literal = delimiter[0] in "'\"" or not re.search(r"[$`]|\\[\\\n]|\\\Z", body)
        if not literal:
            expect(not re.search(r"`|\$[(\[]|\$\{(?!\w+\})|\\(?:\n|\Z)", body))
            self.script.variables += re.findall(r"\$\{?\w+", body)
        self.script.calls[-1] = self.script.calls[-1]._replace(stdin=Word(body, literal))
        for child in node.named_children:
            if child.type not in ("heredoc_start", "heredoc_body", "heredoc_end"):
                expect(child.end_byte <= node.start_byte + len(first.encode()))
                self.statement(child, depth + 1)

    def word(self, node: "Node", depth: int) -> Word:
        spend(8)
        expect(depth < MAX_DEPTH)
        text = self.text(node)
        match node.type:
            case "word" | "number" | "variable_name" if node.child_count == 0:
                expect(_BARE.fullmatch(text))
                unescaped = _ESCAPE.sub("_", text)
                has_wildcard = any(wildcard in unescaped for wildcard in "*?[")
                return Word(_ESCAPE.sub(r"\1", text), not has_wildcard, has_wildcard and unescaped[0] in "*?[-")
            case "raw_string":
                return Word(text[1:-1])
            case "ansi_c_string" if _SPACING.fullmatch(text):
                return Word(text[2:-1].replace("\\t", "\t").replace("\\n", "\n"))
            case "string":
                return self.string(node, depth)
            case "concatenation" | "command_name":
                expect(not any(self.gaps(node.children)))
                parts = [self.word(child, depth + 1) for child in node.children]
                bare = "".join(self.text(child) for child in node.children if child.type == "word")
                has_braces = "{" in bare and ("," in bare or ".." in bare)
                literal = not has_braces and all(part.literal for part in parts)
                return Word("".join(part.text for part in parts), literal, has_braces or any(p.loose for p in parts))
            case "simple_expansion" | "expansion":
                expect(_VARIABLE.fullmatch(text))
                self.script.variables.append(text)
                if (name := text.strip("${}")) in self.values:
                    self.filled.add(name)
                    return self.values[name]
                if name in ("?", "#"):
                    return Word("0", literal=False)
                if name == "PWD" and self.starts_word(node):
                    return Word(".", literal=False)
            case "arithmetic_expansion":
                expect(_ARITHMETIC.fullmatch(text))
            case "command_substitution" | "process_substitution":
                expect(text.startswith(("$(", "<(", ">(")) or (text[0] == "`" and not re.search(r"[`\\#]", text[1:-1])))
                self.statements(node, depth)
                if node.type == "process_substitution":
                    return Word("/dev/fd/63", literal=False)
                if (text == "$(pwd)" and self.starts_word(node)) or _TAME_OUTPUT.fullmatch(text):
                    return Word("." if text == "$(pwd)" else "0", literal=text == "$(nproc)")
                text = "$(...)"
            case _:
                expect(node.type == "brace_expression")
        return Word(text, literal=False, loose=True)

    def string(self, node: "Node", depth: int) -> Word:
        expansions = [child for child in node.named_children if child.type != "string_content"]
        expect(self.text(node).startswith('"'))
        text, position, literal = "", node.start_byte + 1, True
        for expansion in expansions:
            part = self.word(expansion, depth + 1)
            text += self.quoted(position, expansion.start_byte) + part.text
            position, literal = expansion.end_byte, literal and part.literal
        text += self.quoted(position, node.end_byte - 1)
        return Word(text, literal, loose=bool(expansions) and "$@" in text)

    def quoted(self, start: int, end: int) -> str:
        text = self.source[start:end].decode()
        expect(_QUOTED.fullmatch(text))
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text)
