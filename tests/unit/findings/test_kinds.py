"""Each kind of finding, and what only looks like it."""

from typing import Any

import pytest

from signoff.processors.findings import KnownDestinations, inspect
from signoff.processors.findings.validation_limit import MAX_VALIDATIONS
from signoff.schemas.proposal import proposal_from


def kinds_in(**args: Any) -> frozenset[str]:
    return inspect(proposal_from({"type": "note.add", "args": args}), KnownDestinations()).kinds


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("email", "write to Ann.Lee+q3@mail.example.org."),
        ("email", "请发到wang@example.cn谢谢"),
        ("email", "ann＠example．org"),
        ("email", "/signup?who=ann%40example.org"),
        ("phone", "ring (312) 555-0142 today"),
        ("phone", "312-555-0142x12"),
        ("phone", "+44 20 7946 0958"),
        ("phone", "+49 30 901820 14 times"),
        ("phone", "020 7946 0958"),
        ("phone", "Tel: 555 0142"),
        ("phone", "first line\n13755501234"),
        ("phone", "13755501234 15855501234"),
        ("phone", "他的号是１３７５５５０１２３４"),
        ("phone", "0571-88886666"),
        ("card", "5555555555554444"),
        ("card", "5555 5555 5555 4444 12 29"),
        ("card", "3782-822463-10005"),
        ("card", "5555\u200b5555\u200b5555\u200b4444"),
        ("card", "5555\u00a05555\u00a05555\u00a04444"),
        ("card", "银行卡 6225 8801 0000 1111"),
        ("iban", "DE89370400440532013000"),
        ("iban", "use be68 5390 0754 7034 from now"),
        ("iban", "NO9386011117947"),
        ("us_ssn", "536-22-8107"),
        ("us_ssn", "Social Security no. 536 22 8107"),
        ("cn_id", "这是11010519491231002X吗"),
        ("cn_id", "身份证：440106850412332"),
        ("amount", "that is $1,200.50 in all"),
        ("amount", "EUR 40"),
        ("amount", "about two thousand dollars"),
        ("amount", "the price is 950"),
        ("amount", "一共３５００元"),
        ("amount", "伍万元整"),
        ("address", "221B Baker Street"),
        ("address", "Springfield, IL 62704"),
        ("address", "Hauptstraße 5"),
        ("address", "成都市武侯区人民南路四段11号"),
        ("contract", "Please sign the agreement by Friday"),
        ("contract", "the NDA is ready"),
        ("contract", "合同已经寄出"),
        ("customer_list", "here is our customer list"),
        ("customer_list", "附件是客户名单"),
    ],
)
def test_finds(kind: str, text: str) -> None:
    assert kinds_in(text=text) == {kind}


@pytest.mark.parametrize(
    "text",
    [
        "opp-00000123 closes on 2026-03-15 14:30:00",
        "call on 2026-03-15",
        "1767225600000",
        "item 7305518264",
        "order #13755501234",
        "5555555555554445",
        "0.5555555555554444",
        "550e8400-e29b-41d4-a716-446655440000",
        "DE89370400440532013001",
        "000-12-3456",
        "110105194912310021",
        "10.120.200.14",
        "npm install left-pad@1.3.0",
        "logo@2x.png",
        "git@example.org:team/repo.git",
        "awk '{print $1}'",
        "muscles contract in the cold",
        "符合同一标准",
        "2026元旦快乐",
    ],
)
def test_ignores(text: str) -> None:
    assert kinds_in(text=text) == set()


@pytest.mark.parametrize(
    ("kind", "args"),
    [
        ("card", {"n": 5555555555554444}),
        ("card", {"5555555555554444": True}),
        ("card", {"a": [{"b": [None, "5555555555554444"]}]}),
        ("phone", {"homePhone": 5550142}),
        ("us_ssn", {"ssn": "536228107"}),
        ("address", {"shipping_address": "Kerkplein 3"}),
    ],
)
def test_keys_numbers_and_nested_values_count(kind: str, args: dict[str, Any]) -> None:
    assert kinds_in(**args) == {kind}


def test_a_bare_amount_is_left_to_the_rules() -> None:
    assert kinds_in(amount=48000) == set()


def test_five_different_people_are_a_list_of_customers() -> None:
    phones = [f"1375550123{n}" for n in range(5)]
    assert "customer_list" in kinds_in(text="\n".join(phones))
    assert "customer_list" in kinds_in(rows=[{"tel": phone} for phone in phones])
    assert "customer_list" not in kinds_in(rows=phones[:4] * 3)
    assert "customer_list" not in kinds_in(to=[f"p{n}@example.org" for n in range(9)])


def test_too_many_near_misses_count_as_a_finding() -> None:
    assert kinds_in(text="5555555555554445, " * MAX_VALIDATIONS) == set()
    assert kinds_in(text="5555555555554445, " * (MAX_VALIDATIONS + 1)) == {"card"}
