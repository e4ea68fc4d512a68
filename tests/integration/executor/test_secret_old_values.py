"""A secret that an action overwrites is on no topic and no screen, and still comes back with undo."""

import json

import pytest

from signoff.schemas.topics import Topic

TOKEN = "ghp_" + "Zx81Qm47Lp02Vb65Nc39Kd70Hs14Tr58Wy23"
OLD = {"api_token": TOKEN, "password": "plum-Tree-7", "passcode": 739104586, "note": f"Use {TOKEN} to log in."}
SECRETS = (TOKEN, "plum-Tree-7", "739104586")
BLANKED = {name: {"to": None} for name in OLD}


def leaks(text):
    return [secret for secret in SECRETS if secret in text]


def topics_that_leak(site):
    return [topic for topic in Topic if leaks(repr(site.records(topic)))]


def edit(site, action, **changes):
    response = site.act(action, "edit", "clerk", digest=action["digest"], **changes)
    assert response.status == 200, response.data
    return site.settled(action)


def test_a_secret_is_stored_and_shown_nowhere_and_undo_writes_it_back(site):
    records = site.record(**OLD), site.record(**OLD)
    ran = site.propose("crm.run", target={"id": records[0]}, diff=BLANKED, labels={"record": records[0]})
    asked = site.propose("crm.ask", target={"id": records[1]}, diff=BLANKED)
    card = site.request("GET", f"/v1/cards/{asked['id']}", "clerk").data.decode()
    assert "Use [masked] to log in." in site.command("show", asked["id"]).stdout and "encrypted" not in card
    site.decide(asked)
    assert site.statuses([ran, asked]) == {"executed"}
    assert site.crm.records[records[0]] == site.crm.records[records[1]] == dict.fromkeys(OLD)

    assert site.command("undo", "--label", f"record={records[0]}", "--yes").returncode == 0  # with a preview
    assert site.act(asked, "undo").status in (200, 202)
    assert site.statuses([ran, asked]) == {"undone"}
    assert site.crm.records[records[0]] == site.crm.records[records[1]] == OLD
    assert topics_that_leak(site) == []
    exported = site.command("audit", "export", "--format", "csv").stdout
    screens = [card, json.dumps(site.envelope(asked)), exported, site.logs()]
    assert leaks("".join(screens)) == [] and "Use [masked] to log in." in exported
    assert "[encrypted:" not in "".join(screens) + site.command("audit", "export").stdout


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_secret_that_was_replaced_meanwhile_is_not_overwritten(site, is_edited):
    record, newer = site.record(api_token=TOKEN), TOKEN.replace("Zx81", "Yw70")
    action = site.propose("crm.ask", target={"id": record}, diff={"api_token": {"to": None}})
    site.crm.edit(record, api_token=newer)
    if is_edited:
        edit(site, action, diff={"api_token": {"to": ""}})
    else:
        site.decide(action)
    ended = site.settled(action)
    assert ended["status"] == ("blocked" if is_edited else "stale") and "read the record again" in ended["reason"]
    assert site.crm.records[record] == {"api_token": newer} and "ghp_" not in json.dumps(ended)


def test_an_edit_of_an_action_that_overwrites_secrets_runs_and_can_be_undone(site):
    record = site.record(**OLD)
    action = site.propose("crm.ask", target={"id": record}, diff=BLANKED)
    assert edit(site, action, diff=BLANKED | {"note": {"to": "Ask IT."}})["status"] == "executed"
    assert site.crm.records[record] == dict.fromkeys(OLD) | {"note": "Ask IT."}
    site.act(action, "undo")
    assert site.settled(action)["status"] == "undone" and site.crm.records[record] == OLD
    assert topics_that_leak(site) == []


def test_ciphertext_that_an_agent_copies_stays_ciphertext(site):
    first = site.propose("crm.run", target={"id": site.record(owner=TOKEN)}, diff={"owner": {"to": "nobody"}})
    [*_, last] = (each for each in site.records(Topic.AUDIT) if each.key == first["id"].encode())
    copied = last.value[(start := last.value.index(b"[encrypted:")) : last.value.index(b"]", start) + 1].decode()

    record = site.record(owner="ada")
    assert site.write(record, "ada", copied)["status"] == "executed"
    second = site.write(record, copied, "bo")
    site.act(second, "undo")
    assert site.settled(second)["status"] == "undone" and site.crm.records[record] == {"owner": copied}


@pytest.mark.parametrize("old", [{"password": "plum-Tree-7"}, {"note": f"{'.' * 90} {TOKEN}"}])
def test_a_stale_action_does_not_quote_the_secret_that_it_found(site, old):
    [field] = old
    stale = site.write(site.record(**old), None, None, field=field)
    assert stale["status"] == "stale" and "[masked]" in stale["reason"]


def test_two_writes_to_one_secret_are_undone_together(site):
    record = site.record(password="plum-Tree-7", owner="ada")
    labels, copied = {"record": record}, "[encrypted:00000000.AA==]"  # it is stored as a secret is, and blocks nothing
    for new in (copied, None):
        site.propose("crm.run", target={"id": record}, diff={"password": {"to": new}}, labels=labels)
    assert site.command("undo", "--label", f"record={record}", "--yes").returncode == 0
    assert site.crm.records[record]["password"] == "plum-Tree-7"
