"""Amounts, recipients and queries, in the forms that tools take them."""

from functools import cache

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from

GENERAL = "packs: [general]"
MAIL = "packs: [general, email]\nvars: {internal_domains: [acme.example]}"
OVER_1000 = "rules: [{level: L0}, {when: risk.amount > 1000, level: L3}, {when: risk.amount > 9000, level: forbidden}]"
loaded = cache(lambda text: load_policy(text, "policy.yaml"))


def verdict(policy, type_, args, **fields):
    return loaded(policy).classify(proposal_from({"type": type_, "args": args} | fields))


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        *(
            (text, 5000)
            for text in ("5.000,00", "$5,000.00", "5 000,00 €", "CHF 5'000.-", "5e3", "5,000", "５０００元")
        ),
        *((text, 5000) for text in ("5\u202f000", "(5,000.00)", "-5000 usd", "5000 euros", "５０００元")),
        ("12,50", 12.5),
        ("0,125", 0.125),
        ("0.125", 0.125),
        ("1.234.567", 1234567),
        ("1,00,000", 100000),
        ({"value": 5000, "currency": "EUR"}, 5000),
        ({"value": "5.000,00", "currency_code": 978}, 5000),
        ({"cents": 1250}, 12.5),
        ([20, "5,000"], 5000),
        (None, 0),
        ("", 0),
    ],
)
def test_an_amount_is_read_however_it_is_written(written, amount):
    for found in (
        verdict(OVER_1000, "act", {"amount": written}),
        verdict(OVER_1000, "act", {"lines": [{"unitPrice": written, "count": 10**6}]}),
        verdict(OVER_1000, "act", {}, diff={"budget": {"to": written}}),
    ):
        assert (found.risk.amount, found.errors) == (amount, ())


@pytest.mark.parametrize(
    "written",
    ["five thousand", "5k", "2 million", "5万", "5.000", "1,2,3", "1e999", "10 x 900", "0" * 70 + "5000", {"id": 7}],
)
def test_an_amount_that_cannot_be_read_asks_a_person(written):
    found = verdict(OVER_1000, "act", {"amount": written})
    assert (found.level, "an amount cannot be read" in found.reason) == ("L3", True)


def test_an_unreadable_amount_relaxes_nothing_and_lowers_nothing():
    small = GENERAL + "\nrules: [{when: risk.amount < 50, level: L1, overrides: general.money}]"
    assert [verdict(small, "pay", {"amount": text}).level for text in ("5", "5k")] == ["L1", "L3"]
    assert verdict(OVER_1000, "act", {"amount": 9500, "fee": "some"}).level == "forbidden"
    limited = "rules: [{level: L0}]\nlimits: [{id: big, when: risk.amount > 9, max: 1, window: 1h}]"
    assert verdict(limited, "act", {"amount": "5k"}).level == "L3"


def test_what_only_describes_an_amount_is_none():
    args = {"cost_center": "R&D 4400", "budget_name": "Travel", "include_total": True}
    assert verdict(OVER_1000, "act", args).level == "L0"
    assert verdict(GENERAL + "\nrules: [{when: risk.score > 2, level: L3}]", "search", {"price": "low"}).level == "L0"


@pytest.mark.parametrize(
    ("type_", "more", "level"),
    [
        ("email.send", {}, "L2"),
        ("email.send", {"reply_all": False, "thread_id": "t-1", "subject": "Reply all"}, "L2"),
        ("email.reply", {"message_id": "m-1"}, "L2"),
        ("email.send", {"reply_all": True}, "L3"),
        ("email.send", {"options": {"replyToAll": "yes"}}, "L3"),
        ("email.send", {"mode": "reply-all"}, "L3"),
        ("email.send", {"reply_mode": "all"}, "L3"),
        ("email.send", {"include_original_recipients": 1}, "L3"),
        ("email.send", {"group_id": 7}, "L3"),
        ("email.send", {"draft_id": "d-1"}, "L3"),
        ("outlook.replyAll", {}, "L3"),
        ("email.reply", {"to": None, "cc": "bo@acme.example"}, "L3"),
        ("email.draft", {"reply_all": True}, "L1"),
    ],
)
def test_mail_is_internal_only_if_it_lists_every_recipient(type_, more, level):
    found = verdict(MAIL, type_, {"to": "ann@acme.example", "body": "Hello"} | more)
    assert (found.level, found.errors) == (level, ())


@pytest.mark.parametrize(
    ("type_", "args", "level"),
    [
        ("search", {"pattern": "DROP TABLE carts"}, "L0"),
        ("wiki.search", {"query": "alter table carts add note text"}, "L0"),
        ("search_products", {"query": "drop table lamp, oak and brass"}, "L0"),
        ("search_products", {"query": "DROP TABLE products"}, "L3"),
        ("search_products", {"query": "x'; delete from products --"}, "L3"),
        ("search_docs", {"sql": "DROP TABLE docs"}, "L3"),
        ("search_docs", {"sql_query": "DROP TABLE docs"}, "L3"),
        ("search_docs", {"query": "lamps", "delete": True}, "L3"),
        ("read_query", {"query": "SELECT a FROM b"}, "L0"),
        ("read_query", {"query": "UPDATE carts AS c SET total = 0"}, "L3"),
        ("get_database", {"query": "lamps from last year, please"}, "L0"),
        ("get_audit_log", {"action": "delete"}, "L0"),
        ("traces.list", {"http_method": "PUT"}, "L0"),
        ("get_events", {"url": "/events/7", "method": "DELETE"}, "L3"),
        ("find_duplicates", {"action": "delete"}, "L3"),
        ("todo_list", {"action": "delete"}, "L3"),
    ],
)
def test_what_is_searched_for_is_not_asked_for(type_, args, level):
    assert verdict(GENERAL, type_, args).level == level
