"""What admins did outlasts a restart, a new signing key, a replayed record and the loss of `control`."""

import json

import urllib3

from signoff.schemas.signing import AGENT_SIGNATURE, new_key, sign_proposal
from signoff.schemas.topics import Topic
from support.deployment import PEOPLE, secret_of
from support.processes import eventually
from support.tampering import copy_back, delete


def admitted(gate, secret):
    headers = {"Authorization": f"Bearer {secret}"}
    return urllib3.request("GET", f"{gate.url}/v1/actions", headers=headers, retries=False, timeout=60).status == 200


def on_kafka(gate, agent, key=None):
    value = json.dumps({"type": "read", "agent": agent}).encode()
    return gate.produce(Topic.PROPOSED, value, headers=[(AGENT_SIGNATURE, sign_proposal(key, value))] if key else [])


def test_what_was_refused_stays_refused(deploy):
    people = {name: {"token": secret_of(name), "roles": [*roles, "admin"]} for name, roles in PEOPLE.items()}
    kafka = {"partitions": 1, "accept_unsigned": True}
    gate = deploy({"rules": [{"action": "read", "level": "L0"}]}, people=people, kafka=kafka)
    old_key, signing_key = gate.settings["signing_key"], new_key()

    def manage(method, path, **body):
        response = gate.request(method, f"/v1/{path}", "lead", body)
        assert response.status == 200, response.data
        return response.json()

    def restart(**settings):
        gate.stop_all()
        gate.settings |= settings
        gate.save_settings()
        return gate.start()

    gate.start()
    kept, gone = (manage("POST", "agents", name=name)["key"] for name in ("kept", "gone"))
    manage("POST", "agents/sales-agent/rotate")
    for path in ("agents/gone", "agents/unsigned", "people/clerk"):
        manage("DELETE", path)
    dead = (gone, secret_of("sales-agent"), secret_of("clerk"))
    copy_back(gate, Topic.CONTROL, next(each for each in gate.records(Topic.CONTROL) if each.key == b"agent gone"))
    eventually(
        lambda: b'"revoked":true' in {each.key: each.value for each in gate.records(Topic.CONTROL)}[b"agent gone"]
    )

    restart(signing_key=[signing_key, old_key])
    assert gate.command("audit", "reseal", "--reason", "Dropping the old key.").returncode == 0
    eventually(lambda: gate.command("audit", "verify").returncode == 0)
    process = restart(signing_key=signing_key)
    on_kafka(gate, "kept", kept)
    assert eventually(lambda: gate.search("agent=kept"))[0]["verified"]
    assert not any(admitted(gate, secret) for secret in dead)

    delete(gate, Topic.CONTROL)
    process.until_it_says("signoff audit recover", seconds=60)
    assert not any(admitted(gate, secret) for secret in dead)
    process.stop()
    delete(gate, Topic.CHECKPOINTS)  # so that only the audit log knows
    recovered = gate.command("audit", "recover", "--reason", "Two topics were deleted.")
    assert "agent kept, agent sales-agent" in recovered.stdout, recovered.stderr
    gate.start()
    assert not any(admitted(gate, secret) for secret in dead)
    for agent in ("gone", "unsigned"):
        assert "was revoked" in gate.dead_letter(on_kafka(gate, agent)).reason
    assert admitted(gate, manage("POST", "agents/kept/rotate")["key"])
