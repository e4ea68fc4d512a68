import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.cli.policy.init import init
from signoff.processors.policy import load_policy
from signoff.processors.policy.draft import Tool, draft_policy, read_tools
from signoff.processors.policy.examples import run_tests
from signoff.processors.policy.lint import likely_mistakes
from signoff.schemas.errors import UserError
from signoff.schemas.proposal import proposal_from

LINES = ['{"name": "list_shelves", "description": "Lists the shelves."}', '{"name": "lend_book"}']


def level(*tools, args=None):
    """What the draft makes of the first tool, once it has passed its own tests."""
    policy = load_policy(text := draft_policy([Tool.model_validate(tool) for tool in tools]), "draft")
    assert likely_mistakes(policy, text, "draft") == []
    results = list(run_tests(policy, policy.file.tests))
    assert len(results) >= len({tool["name"] for tool in tools})
    assert not any(result.failure for result in results)
    return policy.classify(proposal_from({"type": tools[0]["name"], "args": args or {"id": 7}})).level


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
        ("list_loans", "Lists loans and comments. Set a limit, then mark the ones that are marked late.", "L0"),
        ("get_weather", "Current weather for a city. Has no side effects.", "L0"),
        ("orders.list", None, "L0"),
        ("mirror_shelf", "Fetches a shelf from another library.", "L3"),
        ("find_holds", "Finds old holds and reshelves them.", "L2"),
        ("list_volume", "List a volume for sale.", "L2"),
        ("get_ticket", "Gets a ticket, which voids the last one.", "L3"),
        ("validate_entry", "Validates an entry, fixing small errors.", "L2"),
        ("label_list", "Lists labels.", "L0"),
        ("add_label", "Adds a label to a book.", "L2"),
        ("read_notice", "Reads a notice.\n\nMarks it as seen.", "L2"),
        ("get_card", "Gets a reader's card, creating one if there is none.", "L2"),
        ("fetch_cover", "Fetches a cover. The image is saved in the library.", "L2"),
        ("get_locker", "Earmarks a locker.", "L3"),
        ("warm_search_index", None, "L2"),
        ("sync_catalog", "Fetches the catalog from the main branch.", "L3"),
        ("claim_hold", "Gets the next hold.", "L2"),
        ("return_volume", "Return a volume.", "L3"),
        ("verify_email", "Verifies an address by its code.", "L3"),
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
        ({"input_schema": {"properties": {"mark_seen": {"type": "boolean"}}}}, "L2"),
        ({"input_schema": {"properties": {"include_delete_marks": {"type": "boolean"}}}}, "L0"),
        ({"input_schema": {"properties": {"outputPath": True}}}, "L2"),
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
        ('{"name": "a", "name": "b"}', "`name` is repeated"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(UserError, match=message):
        read_tools(f"{LINES[0]}\n{line}", "tools.jsonl")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (7, "skipped an entry: it is not a JSON object"),
        ({"title": "a"}, "`name` is missing"),
        ({"name": "get_*"}, "skipped `get_*`: `name` becomes the action's type"),
        ({"type": "web_search"}, "skipped `web_search`: it has no `name`"),
        ({"name": "a", "annotations": {"readOnlyHint": "no"}}, "skipped `a`: `annotations.readOnlyHint` should be"),
    ],
)
def test_a_tool_that_cannot_be_used_is_skipped_by_name(entry, message):
    done = CliRunner().invoke(init, ["--tools", "-"], input=f"{LINES[0]}\n{json.dumps(entry)}")
    assert (done.exit_code, message in done.stderr) == (0, True)
    assert [rule.action for rule in load_policy(done.stdout, "draft").file.rules] == [["list_shelves"]]
    with pytest.raises(UserError, match="none of its tools can be used"):
        read_tools(json.dumps(entry), "tools.jsonl")


FUNCTION = {"name": "lend_book", "description": "Lends a book.", "parameters": {"type": "object"}}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value",
    [
        FUNCTION,
        [{"type": "function", "function": FUNCTION}],
        [{"type": "function", "strict": True} | FUNCTION],
        {"model": "any", "tools": [{"type": "function", "function": FUNCTION}]},
        {"functions": [FUNCTION]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [FUNCTION]}},
    ],
)
def test_each_format_gives_the_same_tool(value, indent):
    assert read_tools(json.dumps(value, indent=indent), "tools.json") == ([Tool.model_validate(FUNCTION)], [])


def taking(name, description, *parameters):
    schema = {"properties": {parameter: {"type": "string"} for parameter in parameters}} if parameters else None
    return {"name": name, "description": description, "input_schema": schema}


@pytest.mark.parametrize(
    ("tool", "argument"),
    [
        (taking("query_warehouse", "Returns rows.", "query", "limit"), "query"),
        (taking("execute_sql", "Runs a statement.", "sql") | {"annotations": {"destructiveHint": True}}, "sql"),
        (taking("get_rows", "Gets rows from PostgreSQL.", "statement"), "statement"),
        (taking("query_loans", "Query the loans with SQL."), "query"),
    ],
)
def test_the_parser_judges_a_tool_that_takes_sql(tool, argument):
    queries = {"SELECT a FROM b": "L0", "SELECT 1; DROP TABLE b": "L3", "CALL tidy()": "L3", "all loans": "L3"}
    assert {query: level(tool, args={argument: query}) for query in queries} == queries
    assert level(tool, args={"query": "SELECT 1", "sql": "CALL tidy()", "statement": "CALL tidy()"}) == "L3"


@pytest.mark.parametrize(
    ("tool", "more", "expected"),
    [
        (taking("export_query", "Exports the result of SQL.", "query"), {}, "L3"),
        (taking("run_query", "Runs SQL and emails the result.", "query"), {}, "L3"),
        (taking("run_query", "Runs SQL.", "query", "destination_table"), {"destination_table": "b"}, "L3"),
        (taking("read_graph", "Reads with Cypher.", "query"), {}, "L3"),
        (taking("query_patients", "Query them with SQL.", "query"), {}, "L2"),
        (taking("search_docs", "Searches the PostgreSQL manual.", "query"), {"query": "drop table"}, "L0"),
    ],
)
def test_a_query_that_reads_excuses_nothing_else(tool, more, expected):
    assert level(tool, args={"query": "SELECT 1"} | more) == expected


def test_an_array_reads_like_lines():
    assert read_tools("[\n" + ",\n".join(LINES) + "\n]", "tools.json") == read_tools("\n".join(LINES), "tools.jsonl")


def test_a_file_without_tools_is_refused():
    with pytest.raises(UserError, match="no tools"):
        read_tools("\n", "tools.jsonl")
