"""Searching, exporting and erasing with no signing key, no Kafka and no configuration."""

import asyncio
import csv
import io
import json
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from signoff.console.api import audit
from signoff.console.api.routing import Call
from signoff.console.views.action_table import Rebuilding
from signoff.schemas.teams import EVERYWHERE
from signoff.schemas.topics import Topic
from support.deployment import secret_of
from support.processes import eventually, one_line_error, signoff
from support.simulated_gate import SimulatedGate

POLICY = "rules: [{id: note, action: note, level: L1}]"
ROLES = {
    "lead": ["operator", "approver"],
    "watcher": ["auditor"],
    "sales-auditor": ["sales/auditor"],
    "sales-operator": ["sales/operator", "other/auditor"],
}


@pytest.fixture(scope="module")
def gate(deploy_for_module, tmp_path_factory):
    gate = deploy_for_module(
        POLICY,
        kafka={"partitions": 1},
        teams={name: {"agents": [f"{name}-agent"], "connectors": ["nothing"]} for name in ("sales", "other")},
        people={name: {"token": secret_of(name), "roles": roles} for name, roles in ROLES.items()},
    )
    gate.start()
    gate.laptop = tmp_path_factory.mktemp("laptop")
    gate.ours = [gate.propose("note", args=args) for args in ({"customer": 4711}, {"customer": "4711", "sum": 1.50})]
    gate.near = gate.propose("note", args={"customer": 47110, "note": "Not 4711."})
    gate.theirs = gate.propose("note", "other-agent", args={"customer": 4711})
    return gate


def run(gate, who, command):
    env = {"SIGNOFF_URL": gate.url, "SIGNOFF_TOKEN": secret_of(who)}
    return signoff("audit", *command.split(), cwd=gate.laptop, env=env)


def ids(found):
    return [each["id"] for each in (map(json.loads, found.splitlines()) if isinstance(found, str) else found)]


def test_searching_by_value(gate):
    assert ids(gate.search("where=args.customer=4711")) == ids([gate.theirs, *gate.ours[::-1]])
    assert ids(gate.search("q=4711&team=sales&actor=sales-agent")) == ids([gate.near, *gate.ours[::-1]])
    assert ids(gate.search("where=args.customer=4711&where=args.sum=1.5")) == ids(gate.ours[1:])
    assert ids(gate.request("GET", "/v1/actions?q=4711", "other-agent").json()["items"]) == [gate.theirs["id"]]
    preview = gate.request("POST", "/v1/undo/preview", "lead", {"where": "args.customer=47110"})
    assert ids(preview.json()["items"]) == [gate.near["id"]]
    refused = [gate.request("GET", f"/v1/actions?{query}", "watcher").json() for query in ("where=4711", "q=+")]
    assert [(each["status"], each["field"]) for each in refused] == [(422, "where"), (422, "q")]
    found = run(gate, "sales-auditor", "search --where args.customer=4711 --since 2020-01-01 --until 2100-01-01 --json")
    assert ids(found.stdout) == ids(gate.ours)


def test_an_export_is_the_same_with_the_key_with_a_token_and_over_http(gate):
    gate.request("POST", "/v1/halt", "lead", {"agent": "nobody", "reason": "A drill."})
    eventually(lambda: gate.request("GET", "/v1/audit?type=signoff.halt", "watcher").json()["items"])
    assert gate.search("type=signoff.*") == []
    for form in ("jsonl", "csv"):
        downloaded = gate.request("GET", f"/v1/audit/export?format={form}", "watcher").data.decode()
        assert run(gate, "watcher", f"export -o all.{form}").returncode == 0
        assert (gate.laptop / f"all.{form}").read_bytes().decode("utf-8-sig") == downloaded
        assert gate.command("audit", "export", "--format", form).stdout.splitlines() == downloaded.splitlines()
        assert "A drill." in downloaded
    scoped = gate.request("GET", "/v1/audit/export?format=csv", "sales-auditor").data.decode()
    assert ids(csv.DictReader(io.StringIO(scoped))) == ids([*gate.ours, gate.near])


def test_pages_end_although_actions_keep_coming(gate):
    found, cursor = [], ""
    while cursor is not None:
        page = gate.request("GET", f"/v1/audit?limit=1&team=sales&cursor={cursor}", "watcher").json()
        found, cursor = found + page["items"], page["next"]
        gate.propose("note")
    assert ids(found)[:3] == ids([*gate.ours, gate.near])


def test_erasing_stays_within_the_operators_teams(gate):
    ours, theirs = (gate.propose("note", f"{team}-agent", args={"customer": 5}) for team in ("sales", "other"))
    assert "role operator" in one_line_error(run(gate, "sales-auditor", "erase --where args.customer=5 --yes"))
    assert "1 erased" in run(gate, "sales-operator", "erase --where args.customer=5 --yes").stdout
    assert [gate.envelope(action)["erased"] for action in (ours, theirs)] == [True, False]
    assert ids(gate.search("where=args.customer=5")) == [theirs["id"]]


def test_the_latest_verification(gate):
    def shown_to(who):
        return gate.request("GET", "/v1/audit/verification", who).json()["verification"]

    assert "no verification is on record" in one_line_error(run(gate, "watcher", "status"))
    count = json.loads(gate.command("audit", "verify", "--json").stdout)["envelopes"]
    assert (shown_to("watcher")["envelopes"], shown_to("watcher")["intact"]) == (count, True)
    assert shown_to("sales-auditor").keys() == {"intact", "by", "at", "covers_until", "against_saved_checkpoint"}
    intact = run(gate, "sales-auditor", "verify")
    assert (intact.returncode, intact.stdout.splitlines()[0]) == (0, "The log was intact.")

    gate.produce(Topic.AUDIT, None, gate.theirs["id"].encode())
    assert gate.command("audit", "verify").returncode == 1
    broken = run(gate, "watcher", "status")
    assert (broken.returncode, "removed by a tombstone" in broken.stdout) == (1, True)
    assert (shown_to("sales-auditor")["intact"], "flaws" in shown_to("sales-auditor")) == (False, False)


async def test_a_download_that_breaks_off_does_not_look_whole(monkeypatch):
    simulated = SimulatedGate(POLICY)
    pages, was_read = [[simulated.get(simulated.propose("note").outcome.id)] * 2], asyncio.Event()

    async def search_whole(*_):
        if pages:
            return pages.pop()
        await was_read.wait()
        raise Rebuilding

    monkeypatch.setattr(audit, "_EXPORTED_AT_ONCE", 1)
    console = SimpleNamespace(view=SimpleNamespace(search_whole=search_whole, table=SimpleNamespace(newest=0)))

    async def serve(request):
        return await audit.export_log.handler(Call(console, None, request, EVERYWHERE), audit.Export())

    (app := web.Application()).router.add_get("/", serve)
    async with TestServer(app) as server, aiohttp.ClientSession() as client, client.get(server.make_url("/")) as got:
        assert json.loads(await got.content.readline())["type"] == "note"
        was_read.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await got.read()
