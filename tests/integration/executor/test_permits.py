from concurrent.futures import ThreadPoolExecutor

AGENT = "sales-agent"


def test_one_caller_gets_the_permit_and_reports_once(site):
    action = site.propose("tool.run", args={"command": "make"})
    assert site.act(action, "result", AGENT, status="executed").status == 409
    assert site.act(action, "claim", "other-agent").status == 404
    assert site.act(action, "claim", AGENT, digest="0" * 64).status == 409
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: site.act(action, "claim", AGENT), range(6)))
    assert sorted(claim.status for claim in claims) == [200, *5 * [409]]
    for _ in range(2):
        assert site.act(action, "result", AGENT, status="executed", result={"code": 0}).json()["result"] == {"code": 0}
    assert site.act(action, "result", AGENT, status="failed").status == 409


def test_only_an_approved_permit_is_claimed(site):
    action = site.propose("tool.ask")
    assert site.act(action, "claim", AGENT).status == 409
    site.decide(action)
    assert site.act(action, "claim", AGENT).status == 200
    site.act(action, "result", AGENT, status="failed")
    assert site.act(site.propose("plain.run"), "claim", AGENT).status == 409


def test_a_permit_that_is_never_reported_is_in_doubt_until_someone_says(site):
    forgotten, late = (site.propose("hasty.run") for _ in range(2))
    for action in (forgotten, late):
        assert site.act(action, "claim", AGENT).status == 200
    assert site.statuses([forgotten, late]) == {"in_doubt"}
    assert site.act(forgotten, "claim", AGENT).status == site.act(forgotten, "retry").status == 409
    assert site.act(late, "result", AGENT, status="executed").json()["status"] == "executed"
    assert site.act(forgotten, "resolve", status="failed").json()["status"] == "failed"
    assert site.act(forgotten, "retry").json()["status"] == "approved"
    assert site.act(forgotten, "claim", AGENT).status == 200
    site.settled(forgotten)


def test_halts_and_a_new_policy_reach_a_permit_at_its_claim(site):
    held, forbidden = site.propose("tool.held.run"), site.propose("tool.new.run")
    site.operate("halt", type="tool.held.*")
    assert site.act(held, "claim", AGENT).status == 423
    site.operate("resume", type="tool.held.*", held="reject")
    site.forbid("tool.new.*")
    assert site.act(held, "claim", AGENT).status == site.act(forbidden, "claim", AGENT).status == 409
    assert [site.settled(action)["status"] for action in (held, forbidden)] == ["rejected", "blocked"]
