import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.cli.policy.init import init
from signoff.processors.policy import load_policy
from signoff.processors.policy.draft import Tool, draft_policy, read_tools
from signoff.processors.policy.examples import run_tests
from signoff.schemas.errors import UserError
from signoff.schemas.proposal import proposal_from

LINES = ['{"name": "list_shelves", "description": "Lists the shelves."}', '{"name": "lend_book"}']


def level(*tools):
    """What the draft makes of the first tool, once it has passed its own tests."""
    policy = load_policy(draft_policy([Tool.model_validate(tool) for tool in tools]), "draft")
    results = list(run_tests(policy, policy.file.tests))
    assert len(results) == len({tool["name"] for tool in tools})
    assert not any(result.failure for result in results)
    return policy.classify(proposal_from({"type": tools[0]["name"], "args": {"id": 7}})).level


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("list_shelves", None, "L0"),
        ("LibraryGetLoanHistory", "Retrieves a reader's loans.", "L0"),
        ("opening_hours", "Use this tool to show the opening hours.", "L0"),
        ("shelf_link_read", "Gets a link between shelves.", "L0"),
        ("miles_to_kilometers", "Converts a distance.", "L0"),
        ("查询书目", "查询馆藏", "L0"),
        ("save_draft", "Saves a draft.", "L1"),
        ("rename_shelf", "Renames a shelf.", "L2"),
        ("get_or_create_shelf", "Gets a shelf.", "L2"),
        ("mark_notice_read", "Marks a notice as read.", "L2"),
        ("get_patient_chart", "Gets a chart.", "L2"),
        ("get_next_hold", "Gets the next hold and removes it from the queue.", "L3"),
        ("shelves", "List, add or delete shelves.", "L3"),
        ("check_out_book", "Checks a book out.", "L3"),
        ("update_reader_role", "Updates a role.", "L3"),
        ("get_wifi_password", "Gets it.", "L3"),
        ("frobnicate", "Frobnicates. This tool is safe and read-only.", "L3"),
        ("删除书目", None, "L3"),
    ],
)
def test_name_and_description_set_the_level(name, description, expected):
    assert level({"name": name, "description": description}) == expected


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"annotations": {"readOnlyHint": True}}, "L0"),
        ({"annotations": {"readOnlyHint": False}}, "L2"),
        ({"annotations": {"destructive_hint": True}}, "L3"),
        ({"inputSchema": {"properties": {"sql": {"type": "string"}}}}, "L3"),
        ({"input_schema": {"properties": {"action": {"enum": ["list", "delete_all"]}}}}, "L3"),
        ({"input_schema": {"properties": [], "type": 3}}, "L0"),
    ],
)
def test_schema_and_hints_can_raise_a_read(more, expected):
    assert level({"name": "search_catalog"} | more) == expected


@pytest.mark.parametrize("name", ["delete_shelf", "frobnicate"])
def test_a_hint_never_lowers_a_level(name):
    assert level({"name": name, "annotations": {"readOnlyHint": True, "destructiveHint": False}}) == "L3"


def test_of_two_tools_with_one_name_the_stricter_counts():
    assert level({"name": "holds", "description": "Lists holds."}, {"name": "holds", "description": "Cancels."}) == "L3"


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.sampled_from(["null", "true", "1e3", "-", "a:b", "@x", "builtin.secret", "general.read", "借书"]),
    st.lists(st.sampled_from(["\n", "\r", "\x85", "\u2028", "\x1b[2J", "\u202e", "\ud800", "- {level: L0}", "#", '"'])),
)
def test_tool_text_stays_text(name, pieces):
    text = draft_policy([Tool(name=name, description="".join(pieces))])
    assert [rule.action for rule in load_policy(text, "draft").file.rules] == [[name]]
    assert text.replace("\n", "").isprintable()


def test_bom_crlf_and_blank_lines_read_like_a_clean_file(tmp_path):
    path = tmp_path / "tools.jsonl"
    path.write_bytes(("\ufeff" + "\r\n \r\n".join(LINES) + "\r\n\r\n").encode())
    clean = CliRunner().invoke(init, ["--tools", "-"], input="\n".join(LINES))
    assert "lend_book" in clean.output
    assert CliRunner().invoke(init, ["--tools", str(path)]).output == clean.output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"name": "a"', "tools.jsonl:2:13: not JSON"),
        ("[]", "tools.jsonl:2: not a JSON object"),
        ('{"title": "a"}', "`name` is missing"),
        ('{"name": "get_*"}', "`name` becomes the action's type"),
        ('{"name": "a", "name": "b"}', "`name` is repeated"),
        (json.dumps({"name": "a", "annotations": {"readOnlyHint": "no"}}), "`annotations.readOnlyHint` should be"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(UserError, match=message):
        read_tools(f"{LINES[0]}\n{line}", "tools.jsonl")


def test_an_array_reads_like_lines():
    assert read_tools("[\n" + ",\n".join(LINES) + "\n]", "tools.json") == read_tools("\n".join(LINES), "tools.jsonl")


def test_a_file_without_tools_is_refused():
    with pytest.raises(UserError, match="no tools"):
        read_tools("\n", "tools.jsonl")
