from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from signoff import Conflict, NotExecuted, gated
from support.processes import a_port, eventually


def test_the_executor_acts_in_place_of_the_body(site, word):
    class Crm:
        @gated("crm.add_note", **site.options())
        def add_note(self, text, pinned=False):
            raise AssertionError

    assert Crm().add_note(word)["ran"] == Crm().add_note(text=word)["ran"] == {"text": word, "pinned": False}
    assert len(site.sent(word)) == 1


async def test_a_coroutine_runs_under_a_permit(site, word):
    @gated("own.add_note", **site.options())
    async def add_note(text):
        return {text}

    assert await add_note(word) == {word}
    assert [(action["status"], action["result"]) for action in site.about(word)] == [("executed", [word])]


def test_rival_callers_wait_for_a_person_and_the_body_runs_once_with_the_edit(site, word):
    ran = []

    @gated("own.send_email", **site.options(wait_for_people=120, idempotency_key=lambda *_: word))
    def send(text: str, discount: Decimal):
        ran.append(discount)
        return "sent"

    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(send, word, Decimal(40)) for _ in range(3)]
        site.approve(eventually(lambda: site.about(word))[0]["id"], discount="10")
        assert [call.result() for call in calls] == 3 * ["sent"]
    assert ran == [Decimal(10)]
    with pytest.raises(Conflict):
        send(word, Decimal(90))


def test_the_body_gets_what_was_approved_though_the_caller_changed_it_meanwhile(site, word):
    send = gated("own.send_email", **site.options(wait_for_people=120))(lambda text, copies: list(copies))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(send, word, copies := ["ann"])
        [action] = eventually(lambda: site.about(word))
        copies.append("eve")
        site.approve(action["id"])
        assert call.result() == ["ann"]


def test_what_has_not_run_raises(site, word):
    for action_type, said in (("own.wire", "Instead: Open a ticket"), ("own.send_email", "still waiting for human")):
        with pytest.raises(NotExecuted, match=said):
            gated(action_type, **site.options())(lambda text: pytest.fail("it ran"))(word)


def test_a_body_that_raises_is_neither_reported_nor_run_again(site, word):
    divide = gated("own.add_note", **site.options(wait=1))(lambda text: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gated("own.add_note", **site.options())(lambda text: 1 / 0)(word)
    with pytest.raises(NotExecuted, match="is approved"):
        divide(word)


@pytest.mark.parametrize("result", [object(), float("nan"), "x" * 3_000_000, "\ud800", b"\xff"], ids=type)
def test_any_result_is_returned_and_reported(site, word, result):
    assert gated("own.add_note", **site.options())(lambda text: result)(word) is result
    assert [action["status"] for action in site.about(word)] == ["executed"]


def test_misuse_is_named(site):
    with pytest.raises(TypeError, match="name the type"):
        gated(print)
    with pytest.raises(TypeError, match="generator"):
        gated("own.add_note")(lambda: (yield))
    with pytest.raises(TypeError, match="the argument connection"):
        gated("own.add_note", **site.options())(lambda connection: None)(object())
    with pytest.raises(TypeError, match="the argument rows would be used up"):
        gated("own.add_note", **site.options())(lambda rows: None)(iter("ab"))


def test_in_observe_mode_the_body_runs_every_time(site, word):
    ran = []
    wire = gated("crm.wire", **site.options("watched-agent"))(lambda text: ran.append(text))
    wire(word), wire(word)
    assert ran == [word, word]


def test_a_repeat_of_an_observed_call_does_not_run_once_observe_mode_is_off(site, word):
    ran, before, listen = [], site.settings, f"127.0.0.1:{a_port()}"
    options = site.options("watched-agent", idempotency_key=lambda *_: word)
    gated("crm.wire", **options)(lambda text: ran.append(text))(word)
    enforcing = {name: {"key": agent["key"]} for name, agent in before["agents"].items()}
    site.settings = before | {"agents": enforcing, "console": {"listen": listen}}
    site.save_settings()
    console = site.start("console")
    try:
        with pytest.raises(NotExecuted):
            gated("crm.wire", **options | {"url": f"http://{listen}"})(lambda text: ran.append(text))(word)
    finally:
        console.kill()
        site.settings = before
        site.save_settings()
    assert ran == [word]
