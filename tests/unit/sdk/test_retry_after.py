"""What a client does with a 429."""

import json

import pytest

from signoff import OverQuota, Unavailable, protocol, tool_decisions
from signoff.protocol import Response


def too_many(retry_after):
    return Response(429, b'{"detail": "agent a is past its quota"}', retry_after)


@pytest.mark.parametrize(("header", "least"), [("7", 7), ("0", 1), ("", 1), ("-3", 1), ("nan", 1), ("Friday", 1)])
def test_it_sends_the_same_request_again_no_sooner_than_it_is_told(header, least):
    exchange = protocol.propose(b'{"type": "look"}', 0, 600)
    first = next(exchange)
    assert least <= exchange.send(too_many(header)) <= least + 1
    assert next(exchange) == first


def test_it_does_not_sleep_for_a_turn_that_comes_too_late():
    exchange = protocol.propose(b'{"type": "look"}', 0, 30)
    next(exchange)
    with pytest.raises(OverQuota, match="past its quota") as refusal:
        exchange.send(too_many("60"))
    assert (refusal.value.status, refusal.value.retry_after) == (429, 60)


@pytest.mark.parametrize(
    "first", [Response(504, b'{"detail": "stored"}'), Response(202, b'{"id": "act_1", "risk_level": null}')]
)
def test_what_may_be_stored_is_never_reported_as_refused(first):
    exchange = protocol.propose(b'{"type": "look"}', 0, 600)
    request_id = next(exchange).headers[protocol.REQUEST_ID]
    if not isinstance(exchange.send(first), protocol.Request):
        next(exchange)
    with pytest.raises(Unavailable, match="stored") as error:
        exchange.send(too_many("3600"))
    assert error.value.request_id == request_id


def test_an_adapter_runs_nothing_and_tells_the_model_why():
    exchange = tool_decisions.rule({"type": "look", "args": {}}, tool_decisions.Waits(0, 0, 0))
    assert json.loads(next(exchange).body)["type"] == "look"
    with pytest.raises(StopIteration) as end:
        exchange.send(too_many("5"))
    assert isinstance(end.value.value, tool_decisions.Declined)
    assert str(end.value.value).startswith("Not run. The approval gate refused it for now: agent a is past its quota.")
