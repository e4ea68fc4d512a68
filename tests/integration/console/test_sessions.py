"""Signing in: a cookie that every console honours, until its time or its token ends."""

import copy
import re

import pytest
import urllib3

from support.deployment import secret_of
from support.processes import Process, a_port, eventually

POLICY = {"rules": [{"action": "mail.send", "level": "L3"}]}


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(POLICY)
    gate.processes.append(Process("dev", log=gate.directory / "dev.log"))
    gate.processes[0].until_it_says("Ready")
    return gate


def call(gate, method, path, body=None, cookie="", csrf="1"):
    headers = {"Cookie": cookie} | ({"Signoff-CSRF": csrf} if csrf else {})
    return urllib3.request(method, gate.url + path, json=body, headers=headers, retries=False, timeout=60)


def sign_in(gate, who):
    return call(gate, "POST", "/v1/session", {"token": secret_of(who)}).headers["Set-Cookie"]


def test_the_link_of_dev_holds_no_token_and_works_once(gate):
    printed = gate.processes[0].log.read_text()
    ticket = re.search(rf"{gate.url}/#ticket=(\S+)  \(signs in as lead", printed)[1]
    first, second = (call(gate, "POST", "/v1/session", {"ticket": ticket}) for _ in range(2))
    assert (first.status, second.status, "test-secret" in printed) == (204, 401, False)
    assert (
        call(gate, "GET", "/v1/session", cookie=first.headers["Set-Cookie"].partition(";")[0]).json()["name"] == "lead"
    )


def test_a_cookie_alone_decides_nothing(gate):
    action, header = gate.propose("mail.send", args={"n": 1}), sign_in(gate, "clerk")
    assert "HttpOnly" in header and "SameSite=Strict" in header and secret_of("clerk") not in header
    mine, theirs = header.partition(";")[0], sign_in(gate, "lead").partition(";")[0]
    vote = "POST", f"/v1/actions/{action['id']}/decision", {"decision": "approve", "digest": action["digest"]}, mine
    own, other = (call(gate, "GET", "/v1/session", cookie=cookie).json()["csrf"] for cookie in (mine, theirs))
    assert [call(gate, *vote, csrf).status for csrf in (None, "é", other, own)] == [403, 403, 403, 200]
    assert call(gate, "POST", "/v1/session", {"token": secret_of("clerk")}, csrf=None).status == 403
    for cookie in (theirs.partition(".")[0] + "." + mine.partition(".")[2], mine[:-1], "signoff=a.b.c.d", "signoff=."):
        assert call(gate, "GET", "/v1/queue", cookie=cookie).status == 401


def test_signing_out_ends_a_copy_of_the_cookie_and_no_other_session(gate):
    mine, elsewhere = (sign_in(gate, "clerk").partition(";")[0] for _ in range(2))
    assert call(gate, "DELETE", "/v1/session", cookie=mine).status == 204
    assert [call(gate, "GET", "/v1/session", cookie=each).status for each in (mine, elsewhere)] == [401, 200]


def test_signing_out_holds_on_a_console_that_starts_later(gate):
    cookie, other = sign_in(gate, "clerk").partition(";")[0], copy.copy(gate)
    assert call(gate, "DELETE", "/v1/session", cookie=cookie).status == 204
    other.url = f"http://127.0.0.1:{a_port()}"
    console = gate.start("console", f"--listen={other.url.removeprefix('http://')}")
    later = sign_in(gate, "clerk").partition(";")[0]
    assert [call(other, "GET", "/v1/session", cookie=each).status for each in (cookie, later)] == [401, 200]
    assert call(gate, "DELETE", "/v1/session", cookie=later).status == 204
    eventually(lambda: call(other, "GET", "/v1/session", cookie=later).status == 401)
    console.stop()


def test_the_page_may_load_only_its_own_files(gate):
    policy = call(gate, "GET", "/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_session_outlives_the_console_but_not_its_token_or_its_time(gate):
    clerk, lead = (sign_in(gate, who).partition(";")[0] for who in ("clerk", "lead"))
    gate.stop_all()
    gate.settings["people"]["lead"]["token"] = "another-token-altogether"
    gate.settings["console"] |= {"session": "1s", "url": "https://inbox.example.com"}
    gate.save_settings()
    gate.start()
    assert [call(gate, "GET", "/v1/session", cookie=f"__Host-{each}").status for each in (clerk, lead)] == [200, 401]
    brief = sign_in(gate, "clerk")
    assert brief.startswith("__Host-") and "Secure" in brief
    eventually(lambda: call(gate, "GET", "/v1/session", cookie=brief.partition(";")[0]).status == 401)
