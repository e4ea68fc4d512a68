"""One call is one action, however often it is sent."""

import asyncio
import json

import aiohttp
import pytest
import urllib3
from aiohttp import web

from signoff import AsyncClient, Client, SignoffError, Unavailable, gated
from support.deployment import secret_of
from support.local_server import LocalServer
from support.processes import signoff

HEADER, KEY = "Signoff-Request-Id", secret_of("sales-agent")
POLICY = {"rules": [{"id": "look", "action": "look", "level": "L0"}, {"id": "note", "action": "note", "level": "L1"}]}


class LossyRelay(LocalServer):
    """It passes each request on to the console, and drops the connection in place of the first `losses` answers."""

    def __init__(self, console, losses=1):
        super().__init__()
        self.console, self.losses = console, losses

    def application(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._relay)
        return app

    async def _relay(self, request):
        url, body = self.console + request.path_qs, await request.read()
        async with aiohttp.request(request.method, url, data=body, headers=request.headers) as answer:
            response = web.Response(status=answer.status, body=await answer.read())
        if self.losses:
            self.losses -= 1
            request.transport.abort()
        return response


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    gate = deploy_for_module(POLICY, {"crm": target.connector()}, kafka={"partitions": 1})
    gate.start()
    return gate


def calls_about(target, word):
    return sum(word in str(call.body) for call in target.received)


def post(gate, proposal, request_id=None, wait=60):
    headers = {"Authorization": f"Bearer {KEY}"} | ({} if request_id is None else {HEADER: request_id})
    url = f"{gate.url}/v1/actions?wait={wait}"
    return urllib3.request("POST", url, json=proposal, headers=headers, retries=False, timeout=120)


def by_client(url, word):
    with Client(url, KEY) as client:
        client.propose("look", args={"word": word}, wait=60).raise_for_status()


def by_async_client(url, word):
    async def propose():
        async with AsyncClient(url, KEY) as client:
            (await client.propose("look", args={"word": word}, wait=60)).raise_for_status()

    asyncio.run(propose())


def by_decorator(url, word):
    gated("look", url=url, key=KEY, wait=60)(lambda word: None)(word)


def by_command(url, word):
    proposal = json.dumps({"type": "look", "args": {"word": word}})
    done = signoff("propose", "-", "--wait", "60", stdin=proposal, env={"SIGNOFF_URL": url, "SIGNOFF_TOKEN": KEY})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("propose", [by_client, by_async_client, by_decorator, by_command])
def test_a_keyless_l0_call_whose_answer_is_lost_runs_once_and_the_next_call_is_new(gate, target, word, propose):
    with LossyRelay(gate.url) as relay:
        propose(relay.url, word)
        assert (relay.losses, calls_about(target, word)) == (0, 1)
        propose(relay.url, word)
    assert calls_about(target, word) == 2


def test_a_call_that_gave_up_can_be_repeated_under_its_request_id(gate, target, word):
    with LossyRelay(gate.url) as relay, Client(relay.url, KEY, patience=0) as client:
        with pytest.raises(Unavailable, match="a new call could run it twice") as caught:
            client.propose("look", args={"word": word}, wait=60)
        assert client.propose("look", args={"word": word}, wait=60, request_id=caught.value.request_id).replayed
        with pytest.raises(SignoffError, match="request_id should be"):
            client.propose("look", request_id="two\nlines")
    assert calls_about(target, word) == 1


def test_the_console_returns_the_request_id_and_refuses_a_bad_one(gate, word):
    look, note = ({"type": name, "args": {"word": word}} for name in ("look", "note"))
    first = post(gate, look)
    again, other = post(gate, look, first.headers[HEADER]), post(gate, look, "x" * 128)
    assert first.json()["id"] == again.json()["id"] != other.json()["id"]
    assert post(gate, note, "one").json()["id"] == post(gate, note, "two").json()["id"]  # above L0 they still join
    assert post(gate, {"typo": 1}, "A_z-9").headers[HEADER] == "A_z-9"
    for bad in ("", "x" * 129, "a b", "a:b", "é"):
        refused = post(gate, look, bad)
        assert (refused.status, refused.json()["field"]) == (422, HEADER)
