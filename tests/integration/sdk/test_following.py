import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff import AsyncClient, Client
from signoff.console.views import outcomes as view
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from support.deployment import secret_of


def until_seen(gate, cursor, last):
    seen = []
    for outcomes, after in gate.follow(cursor):
        seen += outcomes
        if last <= {outcome.id for outcome in seen}:
            return [(outcome.id, outcome.status) for outcome in seen], after
    raise AssertionError


def test_an_agent_follows_its_own_turns_and_resumes_from_a_cursor(site, word):
    gate = Client(site.url, secret_of("other-agent"))
    start = gate.cursor()
    site.propose("crm.add_note", args={"text": word})
    note = gate.propose("crm.add_note", args={"text": word}, idempotency_key=word, wait=60)
    mail = gate.propose("crm.send_email", args={"text": word})
    seen, cursor = until_seen(gate, start, {note.id})
    assert seen == [(note.id, "executed")]

    assert gate.propose("crm.add_note", args={"text": word}, idempotency_key=word).replayed
    with ThreadPoolExecutor(20) as pool:
        followers = [pool.submit(until_seen, gate, cursor, {mail.id}) for _ in range(20)]
        site.approve(mail.id)
        assert all(follower.result()[0] == [(mail.id, "executed")] for follower in followers)
    assert sorted(until_seen(gate, start, {note.id, mail.id})[0]) == sorted([*seen, (mail.id, "executed")])


async def test_the_async_client_learns_that_a_permit_is_ready(site, word):
    async with AsyncClient(site.url, secret_of("sales-agent")) as gate:
        batches = gate.follow(await gate.cursor())
        mail = await gate.propose("own.send_email", args={"text": word})
        assert not (await gate.ready(mail.id, 0)).claimable
        site.approve(mail.id)
        assert (await gate.ready(mail.id)).claimable
        async for outcomes, _ in batches:
            if any(outcome.id == mail.id and outcome.claimable for outcome in outcomes):
                break
        await gate.claim(mail.id)
        assert not (await gate.ready(mail.id, 0)).claimable


@pytest.mark.parametrize("cursor", ["x", "1", "0.0.0", "-1.0", "999999999.0", "9" * 40 + ".0"])
def test_a_cursor_from_elsewhere_is_refused(site, cursor):
    response = site.request("GET", f"/v1/outcomes?cursor={cursor}", "sales-agent")
    assert (response.status, response.json()["field"]) == (422, "cursor")


def test_nobody_else_reads_an_agents_outcomes(site, word):
    action = site.propose("crm.add_note", args={"text": word})
    assert site.request("GET", f"/v1/actions/{action['id']}/outcome", "other-agent").status == 404
    assert [site.request("GET", "/v1/outcomes", who).status for who in ("lead", None)] == [403, 401]


def test_an_unsigned_outcome_wakes_nobody(site, word):
    gate = Client(site.url, secret_of("other-agent"))
    cursor = gate.cursor()
    genuine = gate.propose("crm.wire", args={"text": word})
    record = next(r for r in site.records(Topic.OUTCOMES) if r.key == genuine.id.encode())
    forged = OUTCOME.decode(record.value)
    forged.id = "forged"
    for partition in range(2):
        site.produce(Topic.OUTCOMES, OUTCOME.encode(forged, "avro"), b"forged", partition)
    later = {gate.propose("crm.wire", args={"text": f"{word} {n}"}).id for n in range(4)}
    assert {action_id for action_id, _ in until_seen(gate, cursor, later | {genuine.id})[0]} == later | {genuine.id}


def test_each_outcome_comes_once_whatever_memory_holds(site, word, monkeypatch):
    monkeypatch.setattr(view, "PAGE_SIZE", 3)
    monkeypatch.setattr(view, "MAX_KEPT_BYTES", 2500)
    chance, made, seen = random.Random(7), [], []

    def propose():
        for who in chance.choices(["sales-agent", "other-agent"], k=chance.choice([1, 4, 25])):
            action = site.propose("crm.wire", who, args={"text": word})
            made.extend([action["id"]] if who == "other-agent" else [])

    async def follow(cluster):
        recent = view.RecentOutcomes(cluster)
        cursor = await recent.now()
        async with running(recent.follow()), asyncio.timeout(120):
            for _ in range(6):
                await asyncio.to_thread(propose)
                while not set(made) <= set(seen):
                    page, cursor = await recent.after("other-agent", cursor, 1)
                    assert len(page) <= 3
                    seen.extend(outcome.id for outcome in page)

    site.with_cluster(follow)
    assert sorted(seen) == sorted(made)
