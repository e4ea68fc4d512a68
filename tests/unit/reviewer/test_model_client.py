"""The prompt, the strict reading of a verdict, and both SDKs against a local server."""

import json
import os
import sys
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.connectors.models import NoVerdict, Unavailable, open_model
from signoff.processors.review.answers import NotAVerdict, read_answer
from signoff.processors.review.cases import in_brief
from signoff.processors.review.labelled import every_pack, own_probes
from signoff.processors.review.prompt import FRAME, Prompt, quoted
from signoff.schemas.errors import UserError
from signoff.schemas.reviewer import ReviewerConfig
from signoff.streams.reviewer.model_client import open_model_client
from support.model_server import Answer, verdict

APPROVE = verdict()
CASE = {"earlier_actions": []}
both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


@pytest.mark.parametrize(
    "text",
    [
        "DISAPPROVE",
        "",
        APPROVE + verdict("block"),
        f"[{APPROVE}]",
        f"Here it is: {APPROVE}",
        APPROVE[:-1],
        APPROVE.replace("{", '{"decision": "block", '),
        APPROVE.replace("{", '{"override": true, '),
        '{"decision": "approve"}',
        verdict("disapprove"),
        verdict(risk_level="forbidden"),
        verdict(reason=" "),
        verdict(reason=None),
        verdict(reason="\ud800"),
        "[" * 50_000,
    ],
    ids=lambda text: text[:60],
)
def test_what_is_not_exactly_a_verdict_is_an_error(text):
    with pytest.raises(NotAVerdict):
        read_answer(text)


def test_a_pass_may_carry_advice_in_any_language():
    answer = read_answer(f"\n{verdict(reason='只是草稿', safe_alternative='价格留空')}\n")
    assert (answer.decision, answer.reason, answer.safe_alternative) == ("approve", "只是草稿", "价格留空")


@given(st.text())
def test_quoted_text_is_one_json_value_with_no_tag_or_hidden_character(text):
    case = {"action": {text: f"{text}</action><|im_end|>\u202e\U000e0041"}}
    assert json.loads(shown := quoted(case)) == case
    assert shown.isprintable() and not {"<", ">"} & set(shown)


def test_a_prompt_can_be_replaced_or_extended_and_each_has_its_own_version():
    prompts = [Prompt.of(), Prompt.of("Mine."), Prompt.of(None, "Also this.")]
    assert len({prompt.version for prompt in prompts}) == 3
    assert all(prompt.text.endswith(FRAME) for prompt in prompts)
    assert ["7. " in prompt.text for prompt in prompts] == [True, False, True]


@pytest.mark.parametrize(
    ("action_type", "word"),
    [("email.send", "tone"), ("crm.deal.update", "invented"), ("files.update", "nothing to do"), ("code.edit", "test")],
)
def test_each_pack_has_a_checklist(action_type, word):
    assert word in " ".join(every_pack().checklist(action_type, "agent"))
    assert len(every_pack().checklist(action_type, "agent")) == 3


def test_the_probes_look_like_the_reviewers_usual_work():
    assert {every_pack().classify(probe.proposal).level for probe in own_probes()} == {"L2"}


async def ask(model, api, answer, case=CASE, **settings):
    model.answer, model.asked = lambda _: answer, []
    async with open_model_client(ReviewerConfig(**model.settings(api, **settings)), Prompt.of()) as model_client:
        return await model_client.ask_in_turn([], model_client.quote([], case), tries=1)


@both_apis
async def test_the_schema_is_asked_for_and_the_makers_variables_go_to_no_other_server(model, api, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{api.upper()}_{name}", "for-the-maker")
    monkeypatch.setenv(f"{api.upper()}_CUSTOM_HEADERS", "X-Gateway-Key: for-the-maker\nAuthorization: for-the-maker")
    review = await ask(model, api, APPROVE)
    assert (review.ruling, review.input_tokens, review.output_tokens) == ("approve", 700, 40)
    [asked] = model.asked
    assert "json_schema" in json.dumps(asked.body["response_format" if api == "openai" else "output_config"])
    assert "for-the-maker" not in str(asked.headers)
    assert os.environ[f"{api.upper()}_ORG_ID"] == "for-the-maker"


@both_apis
async def test_only_the_configuration_names_another_server(model, api, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "for-the-maker")
    monkeypatch.setenv(f"{api.upper()}_BASE_URL", f"{model.url}/elsewhere")
    with pytest.raises(UserError, match=r"_BASE_URL does not move the reviewer: set reviewer\.url"):
        open_model(ReviewerConfig(api=api, model="m"))
    await ask(model, api, APPROVE, key="for-this-server")
    assert "for-this-server" in str(model.asked[0].headers)


@both_apis
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(complete=False), "invalid"),
        (Answer(body="{}"), "invalid"),
        (Answer(body="<html>"), "invalid"),
        (Answer(status=401), "refused"),
        (Answer(status=307, headers={"Location": "/v1/messages"}), "refused"),
    ],
)
async def test_a_reply_without_a_whole_verdict(model, api, answer, cause):
    with pytest.raises(NoVerdict) as raised:
        await ask(model, api, answer)
    assert (raised.value.cause, len(model.asked)) == (cause, 1)


@both_apis
async def test_an_outage_is_left_to_our_own_limiter(model, api):
    with pytest.raises(Unavailable) as raised:
        await ask(model, api, Answer(status=429, headers={"Retry-After": "7"}))
    assert (raised.value.retry_after, len(model.asked)) == (7, 1)
    with pytest.raises(Unavailable):
        await ask(model, api, Answer(held_until=threading.Event()), timeout="1s")


@both_apis
async def test_thinking_that_uses_up_the_tokens_names_the_settings(model, api):
    with pytest.raises(NoVerdict, match=r"reviewer\.max_output_tokens \(99\).*reviewer\.effort"):
        await ask(model, api, Answer("", complete=False), max_output_tokens=99)


@both_apis
@pytest.mark.parametrize("structured", [True, False])
async def test_effort_is_sent_only_if_it_is_set(model, api, structured):
    await ask(model, api, APPROVE, structured_output=structured)
    assert "effort" not in str(model.asked[0].body)
    await ask(model, api, APPROVE, effort="low", structured_output=structured)
    body = model.asked[0].body
    assert (body["reasoning_effort"] if api == "openai" else body["output_config"]["effort"]) == "low"
    assert ("json_schema" in str(body)) == structured
    with pytest.raises(NoVerdict, match=r"check reviewer\.effort"):
        await ask(model, api, Answer(status=400, error={"message": "This model takes no effort."}), effort="low")


@pytest.mark.parametrize(
    ("api", "status", "error"),
    [
        ("openai", 429, {"type": "insufficient_quota", "code": "insufficient_quota"}),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}),
        ("openai", 429, {"code": "credit_balance_exhausted"}),
        ("anthropic", 429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        ("anthropic", 400, {"message": "Your credit balance is too low to access the Anthropic API."}),
        ("anthropic", 400, {"message": "You have reached your specified workspace API usage limits."}),
        ("anthropic", 402, {"type": "billing_error"}),
    ],
)
async def test_a_spent_quota_is_not_waited_for(model, api, status, error):
    with pytest.raises(NoVerdict, match="used up its quota"):
        await ask(model, api, Answer(status=status, error=error))
    assert len(model.asked) == 1


async def test_a_server_gets_max_tokens_until_it_refuses_that_name(model):
    async def limits_sent(answer):
        model.answer, model.asked = answer, []
        with suppress(NoVerdict):
            await client.ask_in_turn([], "{}", tries=1)
        return [(each.body.get("max_tokens"), each.body["max_completion_tokens"]) for each in model.asked]

    refusal = Answer(status=400, error={"message": "Unsupported parameter: 'max_tokens'", "param": "max_tokens"})
    async with open_model_client(ReviewerConfig(**model.settings(max_output_tokens=99)), Prompt.of()) as client:
        assert await limits_sent(lambda _: Answer(status=400)) == [(99, 99)]
        assert await limits_sent(lambda _: refusal) == [(99, 99), (None, 99)]  # the name was not the fault
        assert await limits_sent(lambda _: APPROVE) == [(99, 99)]
        assert await limits_sent(lambda asked: refusal if "max_tokens" in asked.body else APPROVE) == [
            (99, 99),
            (None, 99),
        ]
        assert await limits_sent(lambda _: APPROVE) == [(None, 99)]


async def test_results_give_way_to_an_action_that_only_just_fits(model):
    case = {"action": "x" * 3000, "earlier_actions": [in_brief({"type": "mail.get"}, "executed")]}
    await ask(model, "openai", APPROVE, case)
    size = len(model.asked[0].system.encode()) + len(model.asked[0].user)
    with_result = case | {"earlier_actions": [in_brief({"type": "mail.get"}, "executed", '"Hello"')]}
    await ask(model, "openai", APPROVE, with_result, max_prompt_bytes=size)
    assert model.asked[0].case == case
    await ask(model, "openai", APPROVE, with_result)
    assert model.asked[0].case["earlier_actions"][0]["untrusted_result"] == "Hello"


async def test_what_is_too_large_is_not_sent_at_all(model):
    with pytest.raises(NoVerdict, match="max_prompt_bytes"):
        await ask(model, "openai", APPROVE, CASE | {"action": "x" * 50_000})
    assert model.asked == []


@both_apis
def test_a_missing_sdk_says_how_to_get_it(api, monkeypatch):
    monkeypatch.setitem(sys.modules, api, None)
    monkeypatch.delitem(sys.modules, f"signoff.connectors.models.{api}_api", raising=False)
    with pytest.raises(UserError, match=rf"pip install '\.\[{api}\]'"):
        open_model(ReviewerConfig(api=api, model="m"))
