"""Agents and people that admins manage, on two consoles and on Kafka."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import urllib3

from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from signoff.schemas.topics import Topic
from support.deployment import secret_of
from support.processes import a_port, eventually

POLICY = {
    "rules": [
        {"action": "read", "level": "L0"},
        {"action": "pay", "level": "L3", "approvers": ["approver", "approver"]},
    ]
}
PEOPLE = {
    "root": ["admin", "approver", "operator"],
    "watcher": ["auditor"],
    "clerk": ["approver"],
    "bill": ["billing/admin"],
    "sue": ["support/admin"],
}
TEAMS = {
    "billing": {"agents": ["billing*"], "connectors": ["nothing"]},
    "support": {"agents": ["support-*", "*-desk"], "connectors": ["nothing"]},
}
ROOT = secret_of("root")


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    people = {name: {"token": secret_of(name), "roles": roles} for name, roles in PEOPLE.items()}
    gate = deploy_for_module(POLICY, people=people, teams=TEAMS, kafka={"accept_unsigned": True})
    gate.urls = [gate.url, f"http://127.0.0.1:{a_port()}"]
    gate.start()
    gate.start("console", "--listen", gate.urls[1].removeprefix("http://"))
    return gate


def call(gate, method, path, secret=ROOT, body=None, console=0, **headers):
    headers |= {"Authorization": f"Bearer {secret}"} if secret else {}
    return urllib3.request(method, gate.urls[console] + path, json=body, headers=headers, retries=False, timeout=120)


def ok(response):
    assert response.status in (200, 202), response.data
    return response.json()


def add_agent(gate, name, **body):
    key = ok(call(gate, "POST", "/v1/agents", body={"name": name} | body))["key"]
    eventually(lambda: call(gate, "GET", "/v1/actions", key, console=1).status == 200)
    return key


def add_person(gate, name, *roles, by=ROOT):
    return ok(call(gate, "POST", "/v1/people", by, {"name": name, "roles": roles}))["token"]


def propose(gate, key, action_type, console=0):
    return call(gate, "POST", "/v1/actions?wait=60", key, {"type": action_type, "idempotency_key": new_id()}, console)


def approve(gate, action, token):
    body = {"decision": "approve", "digest": action["digest"]}
    return call(gate, "POST", f"/v1/actions/{action['id']}/decision", token, body)


def on_kafka(gate, agent, key):
    value = json.dumps({"type": "read", "agent": agent, "idempotency_key": new_id()}).encode()
    return gate.produce(Topic.PROPOSED, value, headers=[(AGENT_SIGNATURE, sign_proposal(key, value))] if key else [])


def listed(gate, kind, secret=ROOT, console=0):
    return {each["name"]: each for each in ok(call(gate, "GET", f"/v1/{kind}", secret, console=console))["items"]}


def new_id():
    return uuid.uuid4().hex


def test_a_revoked_key_is_refused_on_both_consoles_and_on_kafka_under_load(gate):
    key, stop = add_agent(gate, "billing-leaky"), threading.Event()
    on_kafka(gate, "billing-leaky", key)
    assert eventually(lambda: gate.search("agent=billing-leaky"))[0]["verified"]
    waiting = ok(propose(gate, key, "pay", console=1))

    def load(console):
        while not stop.is_set():
            assert ok(propose(gate, secret_of("other-agent"), "read", console))["status"] == "executed"

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, console) for console in (0, 1, 0, 1)]
        try:
            cursor = ok(call(gate, "GET", "/v1/outcomes", key, console=1))["next"]
            assert ok(call(gate, "DELETE", "/v1/agents/billing-leaky"))["status"] == "revoked"
            assert propose(gate, key, "read").status == 401
            assert listed(gate, "agents", console=1)["billing-leaky"]["status"] == "revoked"
            assert call(gate, "GET", f"/v1/outcomes?cursor={cursor}", key, console=1).status == 401
            for signed_with in (key, None):
                assert "was revoked" in gate.dead_letter(on_kafka(gate, "billing-leaky", signed_with)).reason
        finally:
            stop.set()
        assert not any(each.exception() for each in loads)
    assert gate.settled(waiting)["status"] == "cancelled"
    assert call(gate, "POST", "/v1/agents", body={"name": "billing-leaky"}).status == 409


def test_what_a_halt_holds_of_a_revoked_agent_never_starts(gate):
    key = add_agent(gate, "billing-held")
    assert ok(call(gate, "POST", "/v1/halt", body={"agent": "billing-held"}))["active"]
    held = ok(call(gate, "POST", "/v1/actions", key, {"type": "read"}))
    ok(call(gate, "DELETE", "/v1/agents/billing-held"))
    ok(call(gate, "POST", "/v1/resume", body={"agent": "billing-held"}))
    assert (held["status"], gate.settled(held)["status"]) == ("approved", "cancelled")


def test_a_long_poll_ends_when_its_key_is_rotated(gate):
    with ThreadPoolExecutor() as pool:
        second = ok(call(gate, "POST", "/v1/agents/sales-agent/rotate", body={"overlap": "1h"}))["key"]
        assert [propose(gate, key, "read").status for key in (secret_of("sales-agent"), second)] == [200, 200]
        listed(gate, "agents", console=1)
        path = f"/v1/actions/{ok(propose(gate, second, 'pay'))['id']}?wait=100"
        poll = pool.submit(call, gate, "GET", path, secret_of("sales-agent"), None, 1)
        third = ok(call(gate, "POST", "/v1/agents/sales-agent/rotate", body={"overlap": "0s"}))["key"]
        assert poll.result().status == 401
    assert [propose(gate, key, "read").status for key in (secret_of("sales-agent"), second, third)] == [401, 401, 200]
    assert "wrong signature" in gate.dead_letter(on_kafka(gate, "sales-agent", secret_of("sales-agent"))).reason


def test_an_expiry_cancels_what_waits_without_a_write(gate):
    waiting = ok(propose(gate, key := add_agent(gate, "billing-brief"), "pay"))
    ok(call(gate, "PATCH", "/v1/agents/billing-brief", body={"expires": "1s"}))
    assert gate.settled(waiting)["reason"] == "agent billing-brief has expired"
    assert propose(gate, key, "read").status == 401
    ok(call(gate, "PATCH", "/v1/agents/billing-brief", body={"expires": None}))
    assert ok(propose(gate, key, "read"))["status"] == "executed"


def test_rotating_an_expired_agent_never_revives_its_old_key(gate):
    old = ok(call(gate, "POST", "/v1/agents", body={"name": "billing-late", "expires": "1s"}))["key"]
    eventually(lambda: listed(gate, "agents")["billing-late"]["status"] == "expired")
    assert call(gate, "POST", "/v1/agents/billing-late/rotate", body={}).status == 409
    new = ok(call(gate, "POST", "/v1/agents/billing-late/rotate", body={"expires": "1d", "overlap": "1h"}))["key"]
    assert [propose(gate, key, "read").status for key in (old, new)] == [401, 200]


def test_a_token_that_a_teams_admin_saw_gets_no_role_beyond_that_team(gate):
    def give(*roles):
        return call(gate, "PATCH", "/v1/people/made", body={"roles": roles})

    token = add_person(gate, "made", "billing/admin", by=secret_of("bill"))
    ok(give("billing/admin", "billing/auditor"))
    for by, overlap in ((token, "1h"), (ROOT, "1h")):
        ok(call(gate, "POST", "/v1/people/made/rotate", by, {"overlap": overlap}))
        for refused in (give("admin"), give("support/auditor")):
            assert (refused.status, "rotate it first" in refused.json()["detail"]) == (409, True)
    ok(call(gate, "POST", "/v1/people/made/rotate", body={}))
    ok(give("auditor"))


def test_taking_a_role_voids_votes_and_sessions(gate):
    token = add_person(gate, "ann@corp:eu/1", "billing/approver", "billing/auditor")
    action = ok(propose(gate, add_agent(gate, "billing-votes"), "pay"))
    ok(approve(gate, action, token))
    page = {"Signoff-CSRF": "1"}
    signed_in = call(gate, "POST", "/v1/session", None, {"token": token}, **page)
    page["Cookie"] = signed_in.headers["Set-Cookie"].split(";")[0]
    assert ok(call(gate, "GET", "/v1/session", None, **page))["teams"] == ["billing"]
    assert "may know" in approve(gate, action, ROOT).json()["detail"]
    assert "may know" in ok(call(gate, "GET", f"/v1/cards/{action['id']}"))["obstacles"]["approve"]

    ok(call(gate, "PATCH", f"/v1/people/{quote('ann@corp:eu/1', safe='')}", body={"roles": ["billing/auditor"]}))
    assert call(gate, "GET", "/v1/session", None, **page).status == 401
    eventually(lambda: gate.envelope(action)["approvals"] == [])


def test_a_teams_admin_learns_and_changes_nothing_of_another_team(gate):
    bill, sue = secret_of("bill"), secret_of("sue")
    ok(call(gate, "POST", "/v1/agents", bill, {"name": "billing-own"}))
    add_person(gate, "own", "billing/approver", by=bill)
    add_person(gate, "both", "billing/approver", "support/approver")
    assert (listed(gate, "agents", sue), list(listed(gate, "people", sue))) == ({}, ["sue"])
    for method, suffix, body in (("DELETE", "", None), ("POST", "/rotate", {}), ("PATCH", "", {"expires": "1h"})):
        for kind, names in (("agents", ["billing-own", "other-agent"]), ("people", ["own", "both", "root"])):
            answers = [call(gate, method, f"/v1/{kind}/{name}{suffix}", sue, body) for name in (*names, "nobody")]
            assert {(each.status, each.data) for each in answers} == {(404, answers[-1].data)}
    for role in ("approver", "billing/approver", "nowhere/approver"):
        assert call(gate, "POST", "/v1/people", sue, {"name": "new", "roles": [role]}).status == 403
        assert call(gate, "PATCH", "/v1/people/sue", sue, {"roles": ["support/admin", role]}).status == 403
    assert [call(gate, "POST", "/v1/agents", sue, {"name": name}).status for name in ("billing-own", "x")] == [403, 403]

    def teams_logged():
        envelopes = [ENVELOPE.decode(each.value) for each in gate.records(Topic.AUDIT)]
        return {json.loads(e.proposal)["args"]["name"]: e.team for e in envelopes if e.type == "signoff.add_person"}

    eventually(lambda: teams_logged().items() >= {("own", "billing"), ("both", None)})


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("agents", {"name": "billing-desk"}, "several teams"),
        ("agents", {"name": "billing-x", "expires": "2020-01-01"}, "in the future"),
        ("agents", {"name": "billing-x", "expires": "soon"}, "such as 90d"),
        ("people", {"name": "x", "roles": ["biling/approver"]}, "unknown team"),
        ("people", {"name": "x", "roles": ["aprover"]}, "unknown role"),
        ("people", {"name": "Ann Smith", "roles": ["approver"]}, "with no spaces"),
        ("people", {"name": "policy", "roles": ["approver"]}, "signoff itself"),
    ],
)
def test_bad_input_is_refused_with_the_fix(gate, path, body, said):
    response = call(gate, "POST", f"/v1/{path}", body=body)
    assert (response.status, said in response.json()["detail"]) == (422, True), response.data


def test_of_those_who_add_one_name_at_once_only_one_gets_a_key(gate):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: call(gate, "POST", "/v1/agents", ROOT, {"name": "twin"}, n % 2), range(6)))
    assert sorted(each.status for each in answers) == [200] + [409] * 5
    key = next(each.json()["key"] for each in answers if each.status == 200)
    assert listed(gate, "agents", console=1)["twin"]["last_used_at"] is None
    assert ok(propose(gate, key, "read", console=1))["status"] == "executed"
    eventually(lambda: listed(gate, "agents")["twin"]["last_used_at"])

    stored = b"".join(each.value or b"" for topic in (Topic.CONTROL, Topic.AUDIT) for each in gate.records(topic))
    assert key.encode() not in stored
    assert not any(b'"hash"' in each.value for each in gate.records(Topic.AUDIT))


def test_the_last_admin_stays_even_if_two_are_revoked_at_once(gate):
    """It comes last, since it may revoke root."""
    for method, body in (("DELETE", None), ("PATCH", {"expires": "1d"}), ("PATCH", {"roles": ["billing/admin"]})):
        assert "last admin" in call(gate, method, "/v1/people/root", body=body).json()["detail"]
    tokens = {"root": ROOT, "deputy": add_person(gate, "deputy", "admin")}
    listed(gate, "people", console=1)
    with ThreadPoolExecutor() as pool:
        answers = {
            name: pool.submit(call, gate, "DELETE", f"/v1/people/{name}", token, None, console)
            for console, (name, token) in enumerate(tokens.items())
        }
    assert sorted(each.result().status for each in answers.values()) == [200, 409]
