import json

from support.connector_fixtures import SECRET
from support.processes import eventually

POLICY = """
packs: [email, files]
vars: {internal_domains: [acme.test]}
rules:
  - {id: records, action: ["crm.*", "notes.*"], level: L3}
  - {id: trash, action: [files.delete, files.empty_trash], level: L1, overrides: [files.delete]}
"""


def test_every_connector_from_proposal_to_undo(deploy, http, sql, files, smtp, mcp_stdio, postgres):
    rigs = {"http": http, "sql": sql, "files": files, "smtp": smtp, "mcp": mcp_stdio}
    gate = deploy(POLICY, {name: rig.entry | {"timeout": "60s"} for name, rig in rigs.items()}, check_timeout="120s")
    gate.start(env={"TEST_SECRET": SECRET})
    envelopes = []

    def propose(proposal):
        return gate.propose(proposal["type"], **{name: value for name, value in proposal.items() if name != "type"})

    def approve(outcome):
        assert outcome["waiting_for"] == "human", outcome
        assert gate.decide(outcome).status == 200
        envelopes.append(gate.settled(outcome))
        return envelopes[-1]

    for name, rig in rigs.items():
        unfit, advice = rig.unfit()
        blocked = propose(unfit)
        assert (blocked["status"], advice in blocked["reason"]) == ("blocked", True), blocked
        waiting = propose(proposal := rig.proposal())
        assert rig.state(proposal) == "old"
        assert (approve(waiting)["status"], rig.state(proposal)) == ("executed", "new"), envelopes[-1]
        if name in ("http", "sql", "files"):
            assert gate.act(waiting, "undo").status in (200, 202)
            eventually(lambda: gate.envelope(waiting)["status"] == "undone")  # noqa: B023
            assert rig.state(proposal) == "old"
            waiting = propose(proposal)
            rig.edit(proposal, "theirs")
            assert (approve(waiting)["status"], rig.state(proposal)) == ("stale", "theirs")

    # `to` is internal and `bcc` is not: the mail is external, the card shows why, and exactly those two get it.
    assert propose(smtp.proposal())["risk_level"] == "L2"
    external = propose(smtp.proposal(bcc="eve@else.test"))
    assert external["risk_level"] == "L3"
    assert "eve@else.test" in gate.command("show", external["id"]).stdout
    approve(external)
    assert smtp.mails[-1][0] == ["ann@acme.test", "eve@else.test"]

    # The policy lets both run, and the connector insists on a person for the second.
    assert gate.propose("files.delete", target=files.proposal()["args"]["path"])["status"] == "executed"
    emptying = gate.propose("files.empty_trash")
    assert (emptying["risk_level"], approve(emptying)["result"]["removed"]) == ("L3", 0)

    approve(gate.propose("notes.get_variable", args={"name": "TOKEN"}))
    written = json.dumps(envelopes) + gate.logs()
    assert "[secret]" in written and "of-the-tests" not in written and postgres.password not in written
    assert gate.processes[0].stop() == 0
