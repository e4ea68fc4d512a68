import asyncio

import psycopg
import pytest

from signoff.connectors.base import Changed, Refused, Unanswered, Unfit
from signoff.schemas.errors import UserError
from support.connector_fixtures import action, run, undo_of
from support.processes import eventually

COLUMNS = {
    "name": "varchar(40) not null default 'Acme'",
    "stage": "text default 'Legacy'",
    "mood": "mood default 'calm'",
    "seats": "integer default 3 check (seats >= 0)",
    "big": "bigint default 9007199254740993",
    "amount": "numeric(8, 2) default 10.50",
    "chance": "real default 0.1",
    "won": "boolean",
    "closes": "date default '2026-10-31'",
    "seen": "timestamptz default now()",
    "opens": "time default '08:00'",
    "ref": "uuid",
    "extra": """jsonb default '{"a": [1]}'""",
    "scan": "bytea",
    "owner": "text default 'ann'",
}


@pytest.fixture
def accounts(sql, postgres, connect):
    postgres.run("drop table if exists accounts; drop type if exists mood; create type mood as enum ('calm', 'cross')")
    columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    postgres.run(f"create table accounts (id text primary key, salary integer, {columns})")
    postgres.run("insert into accounts (id) values ('a1'), ('a2')")
    table = {"action": "crm.deal.update", "columns": list(COLUMNS), "allowed": {"stage": ["Open", "Won"]}}
    return lambda **changes: connect(sql.entry, tables={"public.accounts": table | changes})


def update(requester=None, **values):
    diff = {name: {"to": value} for name, value in values.items()}
    return {"type": "crm.deal.update", "target": "a1", "diff": diff, "task": {"requested_by": requester}}


async def test_values_take_their_columns_type_and_undo_restores_them_exactly(accounts, postgres):
    target, before = accounts(), postgres.run("select * from accounts order by id")
    proposal = update(
        name="x'; drop table accounts; --", stage="Won", mood="cross", seats="12", big=5, amount=19.9, chance=0.3,
        won=True, closes="2026-11-30", seen="2026-11-30T10:00:00+01:00", opens="09:30", ref="A" * 32, extra=None,
    )  # fmt: skip
    proposal["diff"]["amount"]["from"] = 10.5
    checked, _ = await run(target, todo := action(proposal))
    assert postgres.run(
        "select name, seats, amount::text, closes::text, seen = '2026-11-30 09:00Z' from accounts where extra is null"
    ) == [("x'; drop table accounts; --", 12, "19.90", "2026-11-30", True)]
    await run(target, undo_of(todo, checked))
    assert postgres.run("select * from accounts order by id") == before


async def test_bad_input_is_refused_by_name(accounts):
    target, good = accounts(), update(seats=4)
    for proposal, cause in [
        (update(salary=1), "salary is not a field that may be changed"),
        (update(**{"seats = 0, salary": 1}), "is not a field"),
        (update(stage="Lost"), "one of: Open, Won"),
        (update(mood="glad"), "one of: calm, cross"),
        (update(name=None), "cannot be null"),
        (update(name="x" * 41), "at most 40 characters"),
        (update(name="a\0b"), "no NUL"),
        (update(seats=1.5), "a whole number"),
        (update(seats=True), "a number"),
        (update(amount="NaN"), "a number"),
        (update(amount=0.005), "6 digits before the point and 2 after"),
        (update(amount=1_000_000), "6 digits before the point"),
        (update(won="no"), "true or false"),
        (update(closes="2026-02-30"), "a date such as"),
        (update(seen="2026-11-30T10:00"), "with its offset"),
        (update(scan=None), "does not write"),
        (good | {"type": "crm.deal.read"}, "no table takes crm.deal.read"),
        (good | {"target": {"object": "deals", "id": "a1"}}, "correct target.object"),
        (good | {"target": "a1' or '1' = '1"}, "does not exist"),
        (good | {"args": {"where": "true"}}, "takes no args"),
        (good | {"diff": {"seats": {"from": 2, "to": 4}}}, "seats holds 3, not 2"),
    ]:
        with pytest.raises((Unfit, Changed), match=cause):
            await target.connector.check(action(proposal))


async def test_a_key_that_is_not_unique_writes_nothing(accounts):
    with pytest.raises(Unfit, match="must be unique"):
        await run(accounts(key="owner", columns=["seats"], allowed={}), action(update(seats=4) | {"target": "ann"}))


async def test_a_constraint_is_a_refusal_that_quotes_no_row(accounts):
    with pytest.raises(Refused, match=r'check constraint "accounts_seats_check"$'):
        await run(accounts(), action(update(seats=-1)))


async def test_only_a_writer_or_the_owner_may_write_at_the_moment_of_the_write(accounts, postgres):
    target = accounts(writers=["lead"], owner="owner")
    await run(target, action(update("lead", seats=4)))
    for unentitled, requester in [(target, "bob"), (target, None), (accounts(writers=[]), "lead")]:
        with pytest.raises((Changed, Unfit), match="write this"):
            await run(unentitled, action(update(requester, seats=5)))
    checked = await target.connector.check(todo := action(update("ann", seats=5)))
    postgres.run("update accounts set owner = 'bob'")
    with pytest.raises(Changed, match="ann may not write"):
        await target.connector.call(todo, checked.guard, False)


async def test_a_lookup_fences_a_call_that_comes_late(sql, connect):
    connector, todo = connect(sql.entry).connector, action(proposal := sql.proposal())
    with pytest.raises(Refused):
        await connector.look_up(todo)
    with pytest.raises(Refused, match="key was closed"):
        await connect(sql.entry).connector.call(todo, None, False)
    assert sql.state(proposal) == "old"


async def test_a_refused_repeat_fences_the_first_call(sql, connect):
    connector, todo = connect(sql.entry).connector, action(proposal := sql.proposal())
    checked = await connector.check(todo)
    sql.edit(proposal, "theirs")
    with pytest.raises(Changed):
        await connector.call(todo, checked.guard, True)
    sql.edit(proposal, "old")
    with pytest.raises(Refused):
        await connector.call(todo, checked.guard, False)


@pytest.mark.parametrize("is_cut_off", [False, True])
async def test_a_lookup_waits_for_a_call_under_way_and_agrees_with_the_row(sql, postgres, connect, is_cut_off):
    def until_waiting(count):
        query = "select pid from pg_stat_activity where wait_event_type = 'Lock' order by query_start"
        return asyncio.to_thread(eventually, lambda: len(found := postgres.run(query)) == count and found)

    connector, todo = connect(sql.entry).connector, action(proposal := sql.proposal())
    with psycopg.connect(postgres.url) as other:
        other.execute("select * from deals for update")
        call = asyncio.create_task(connector.call(todo, None, False))
        [(caller,)] = await until_waiting(1)
        lookup = asyncio.create_task(connector.look_up(todo))
        await until_waiting(2)
        if is_cut_off:
            postgres.run("select pg_terminate_backend(%s, 60000)", caller)
    answers = [type(each).__name__ for each in await asyncio.gather(call, lookup, return_exceptions=True)]
    expected = ([Unanswered.__name__, Refused.__name__], "old") if is_cut_off else (["Done", "Done"], "new")
    assert (answers, sql.state(proposal)) == expected


@pytest.mark.parametrize("url", ["user:hunter22@db", "mysql://user:hunter22@db/crm", "postgresql://u:hunter22@db:x/"])
async def test_a_bad_url_is_refused_and_not_quoted(sqlite, connect, url):
    with pytest.raises(UserError, match="should be postgresql://") as caught:
        connect(sqlite.entry, url=url)
    assert "hunter22" not in str(caught.value)
