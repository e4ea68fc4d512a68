"""A proposal that got no answer is sent again under its request id."""

from unittest.mock import Mock

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from aiokafka.errors import KafkaError
from sqlalchemy.exc import OperationalError

from signoff import protocol
from signoff.config.settings import Config
from signoff.console.api import actions
from signoff.console.api.params import Waiting
from signoff.console.api.routing import Call
from signoff.console.errors import as_problems
from signoff.console.producer import KafkaAway
from support.deployment import secret_of

HEADER, KEY = "Signoff-Request-Id", secret_of("sales-agent")


def test_the_client_sends_a_stored_proposal_again_unchanged():
    exchange = protocol.propose(b'{"type": "look"}', 0, 60)
    first = next(exchange)
    exchange.send(protocol.Response(504, b'{"detail": "stored"}'))
    assert next(exchange) == first


@pytest.mark.parametrize(
    "outage", [None, KafkaAway("Kafka is away"), KafkaError(), OperationalError("", (), OSError())]
)
async def test_a_503_or_504_says_to_resend_under_the_request_id(outage):
    """The endpoint alone, since a real outage takes 15 seconds to show."""
    sent = []

    async def propose(*_, **options):
        sent.append(options.get("request_id"))
        if outage:
            raise outage

    async def handle(request):
        return await actions.propose.handler(Call(console, Mock(), request), Waiting())

    console, app = Mock(), web.Application(middlewares=[as_problems])
    console.config, console.gate.propose, console.queue.total_of.return_value = Config(), propose, 0
    console.control.snapshot.loss = console.control.snapshot.policy_problem = None
    app.router.add_post("/", handle)
    async with TestClient(TestServer(app)) as client:
        response = await client.post("/", json={"type": "look"})
        assert response.status == (503 if outage else 504)
        assert f"send it again with the header {HEADER}: {sent[0]}," in (await response.json())["detail"]
        assert response.headers[HEADER] == sent[0]
