"""A command decides only the revision that its user read."""


def test_a_script_approves_only_the_revision_that_it_names(site):
    first = site.propose("plain.ask", args={"amount": 5})
    key = first["idempotency_key"]
    second = site.propose("plain.ask", args={"amount": 5000}, idempotency_key=key, revises=first["digest"])
    for options in (["--yes"], ["--yes", "--set", "args.note=fine"], [], ["--digest", first["digest"]]):
        done = site.command("approve", first["id"], *options)
        assert (done.returncode, "digest" in done.stderr) == (1, True)
    assert (site.envelope(first)["approvals"], site.envelope(first)["digest"]) == ([], second["digest"])
    site.lines("approve", first["id"], "--digest", second["digest"])
    assert site.settled(first)["status"] == "executed"


def test_approve_does_not_take_the_lack_of_a_terminal_for_a_yes(site):
    action = site.propose("plain.ask")
    assert "nothing was approved" in site.command("approve", action["id"]).stderr
    assert site.envelope(action)["status"] == "pending_approval"
    site.lines("approve", action["id"], "--yes")
    assert site.settled(action)["status"] == "executed"


def test_what_was_found_of_one_call_does_not_resolve_the_next(site):
    first = site.propose("plain.run", args={"behave": "drop"})
    assert site.act(first, "resolve", status="failed").status == 200
    site.act(first, "retry")
    second = site.settled(first)
    assert site.act(first, "resolve", status="failed").status == 409
    for call in ({"digest": first["digest"]}, {"digest": second["digest"], "undo_attempt": 1}):
        assert site.act(first, "resolve", status="failed", **call).status == 409
    assert site.envelope(first)["status"] == "in_doubt"
    [resolved] = site.lines("resolve", first["id"], "--status", "executed", "--digest", second["digest"])
    assert resolved["status"] == "executed"
