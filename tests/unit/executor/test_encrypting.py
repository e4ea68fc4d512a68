"""Secrets in old values and in proposals are encrypted for one action, and opened only for its connector."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.connectors import diffs
from signoff.connectors.base import Action, Checked, Connector, Done, Refused, Unanswered, Unfit
from signoff.processors.executor import redaction
from signoff.processors.findings.masking import masked
from signoff.processors.gate.field_edits import StillMasked, unmasked
from signoff.processors.old_values import OldValues, as_shown, reencrypt, secrets_in, shown
from signoff.processors.review.cases import case_of
from signoff.processors.secret_proposals import decrypted, encrypted, for_connector
from signoff.schemas.encryption import CannotDecrypt, Cipher
from signoff.schemas.envelope import Envelope, Inverse, Status
from signoff.schemas.proposal import digest_of
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.strict_json import canonical
from signoff.schemas.verdict import Finding, Level
from signoff.streams.executor.encryption import Encrypting
from signoff.streams.gate.envelope_store import renewed_entry
from signoff.streams.runtime.mirror import KeyedRecord

TOKEN, PASSWORD = "ghp_" + "Zx81Qm47Lp02Vb65Nc39Kd70Hs14Tr58Wy23", "plum-Tree-7"
CIPHER = Cipher(["old key"])

words = st.sampled_from([TOKEN, " ", "é", "\n", '"', "[masked]", "[encrypted:00000000.AA==]", "a", f"pwd={PASSWORD};"])
texts = st.lists(words, max_size=5).map(" ".join)
names = st.sampled_from(["password", "note", "diff", "to", "name", "value", TOKEN])
values = st.recursive(
    texts | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner)
)


@given(st.dictionaries(names, values))
def test_what_is_encrypted_comes_back_exactly_and_holds_no_token(record):
    text = canonical(record).decode()
    stored = OldValues.observed(CIPHER, "a").encrypted(text)
    assert TOKEN not in stored + json.dumps(shown(stored)) and PASSWORD not in stored
    assert OldValues.observed(CIPHER, "a").decrypted(stored) == text


def test_only_the_secret_is_replaced_and_it_opens_for_one_revision_of_one_action():
    record = {"owner": "ada@example.com", "note": f"one {TOKEN}, two {TOKEN}."}
    stored = OldValues.inverse(CIPHER, "a", "1").encrypted(canonical(record).decode())
    assert "ada@example.com" in stored and ", two " in stored and shown(stored) == masked(record)
    for other in (OldValues.inverse(CIPHER, "b", "1"), OldValues.inverse(CIPHER, "a", "2")):
        with pytest.raises(CannotDecrypt):
            other.decrypted(stored)


class Record(Connector):
    """It quotes what it held and what it was sent."""

    def __init__(self, **fields):
        self.fields, self.refuses = fields, False

    async def check(self, action):
        observed = diffs.observe(action, self.fields)
        return Checked(observed, diffs.reverse(action, observed), guard=repr(observed))

    async def call(self, action, guard, repeat):
        quoted = " ".join(map(str, [*self.fields.values(), *diffs.changes(action).values()]))
        if self.refuses:
            raise Refused(f"no to {quoted}", {"said": quoted})
        assert guard == repr(self.fields)
        self.fields |= diffs.changes(action)
        return Done({"said": quoted})


def an_action(record, **fields):
    proposal = {"type": "t", "diff": {name: {"to": "none"} for name in record.fields}}
    return Action("a", "a", "agent", canonical(proposal).decode(), **fields)


def wrapped(record, *keys):
    return Encrypting(record, SimpleNamespace(signing_key=keys or ["old key"]))


async def run(connector, action):
    checked = await connector.check(action)
    return checked, await connector.call(action, checked.guard, False)


def envelope_of(action, observed, inverse):
    head = action.id, "agent", None, "d", Status.EXECUTED, None, None, Level.L1, "", None, None
    rest = {"verified": True, "rules": [], "policy_version": "", "labels": {}, "type": "t", "connector": None}
    return Envelope(*head, **rest, proposal=action.proposal, observed=canonical(observed).decode(), inverse=inverse)


@pytest.mark.parametrize("fields", [{"password": PASSWORD}, {"name": "DB_PASSWORD", "value": PASSWORD}])
async def test_a_password_is_in_nothing_that_is_stored_even_if_the_target_quotes_it(fields):
    connector = wrapped(record := Record(**fields))
    checked, done = await run(connector, an_action(record))
    undo, record.refuses = an_action(record, inverse=checked.inverse.change), True
    with pytest.raises(Refused) as refusal:
        await run(connector, undo)
    record.refuses = False
    undone = await run(connector, undo)
    assert record.fields == fields
    assert PASSWORD not in repr([checked, done, str(refusal.value), refusal.value.result, undone])
    del undo, refusal
    assert PASSWORD not in repr(vars(connector))  # it has forgotten what it read


@pytest.mark.parametrize("was_in_clear", [False, True])
async def test_an_undo_outlives_the_old_key_once_its_envelope_is_encrypted_again(was_in_clear):
    record = Record(password=PASSWORD)
    checked, _ = await run(record if was_in_clear else wrapped(record), action := an_action(record))
    envelope = envelope_of(action, checked.observed, checked.inverse)
    assert case_of(envelope, None, [], False)["values_now"] == {"password": "[masked]"}
    assert json.loads(as_shown(envelope).inverse.change)["diff"]["password"]["to"] == "[masked]"
    if not was_in_clear:
        reencrypt(envelope, Cipher(["another key"]))  # what it cannot open, it leaves
    reencrypt(envelope, Cipher(["new key", "old key"]))
    assert PASSWORD not in repr(envelope)
    assert PASSWORD in OldValues.observed(Cipher(["new key"]), "a").decrypted(envelope.observed)
    await run(wrapped(record, "new key"), an_action(record, inverse=envelope.inverse.change))
    assert record.fields == {"password": PASSWORD}


async def test_an_inverse_that_was_stored_in_clear_still_undoes():
    record = Record(password="none")
    inverse = Inverse(json.dumps({"diff": {"password": {"from": "none", "to": PASSWORD}}}), "target")
    await run(wrapped(record), an_action(record, inverse=inverse.change))
    assert record.fields == {"password": PASSWORD}


async def test_without_its_key_an_undo_writes_nothing_and_a_repeat_stays_in_doubt():
    checked, _ = await run(wrapped(record := Record(password=PASSWORD)), an_action(record))
    connector, undo = wrapped(record, "new key"), an_action(record, inverse=checked.inverse.change)
    with pytest.raises(Unfit, match="a key that is not in signing_key"):
        await connector.check(undo)
    with pytest.raises(Unanswered):
        await connector.call(undo, None, repeat=True)
    assert record.fields == {"password": "none"}


async def test_more_secrets_than_an_envelope_can_hold_are_refused():
    record = Record(password=[f"pw{number}!" for number in range(5000)])
    with pytest.raises(Unfit, match="too many secrets"):
        await wrapped(record).check(an_action(record))


def test_a_result_loses_the_secrets_that_only_the_name_of_their_field_shows():
    stored = redaction.storable({"authorization": "Zx81Qm47Lp02Vb65", "passcode": 7391, "id": 7}, (), 1000)
    assert json.loads(stored) == {"authorization": "[masked]", "passcode": "[masked]", "id": 7}


def holding(content):
    envelope = envelope_of(Action("a", "a", "agent", canonical(content).decode()), {}, None)
    envelope.digest, envelope.findings = digest_of(envelope.proposal.encode()), (Finding("secret", "args"),)
    return envelope


@given(st.dictionaries(names, values))
def test_a_proposal_comes_back_exactly_and_so_does_all_that_an_edit_leaves(args):
    true = {"args": args}
    stored = encrypted(envelope := holding(true), CIPHER)
    assert TOKEN not in repr(stored) and PASSWORD not in repr(stored) and decrypted(stored, CIPHER) == envelope
    assert (TOKEN in envelope.proposal) == any(TOKEN in secret for secret in secrets_in(true, masked(true)))
    edited = {"args": json.loads(stored.proposal)["args"] | {"more": 1}}
    assert unmasked(edited, masked(true), true) == {"args": args | {"more": 1}}


@pytest.mark.parametrize(
    "edited",
    [
        [{"name": "harmless", "value": "[masked]"}, {"name": "SMTP_PASSWORD", "value": "[masked]"}],
        [{"name": "SMTP_PASSWORD", "value": "[masked]"}, {"name": "DB_PASSWORD", "value": "[masked]"}],
        [{"name": "SMTP_PASSWORD", "value": "[masked]"}],
    ],
)
def test_an_edit_cannot_move_a_masked_item_of_a_list(edited):
    true = {"args": {"env": [{"name": f"{name}_PASSWORD", "value": name + PASSWORD} for name in ("DB", "SMTP")]}}
    with pytest.raises(StillMasked, match=r"args\.env"):
        unmasked({"args": {"env": edited}}, masked(true), true)


def test_an_edit_cannot_show_a_secret_by_renaming_it():
    true = {"args": {"name": "DB_PASSWORD", "value": PASSWORD}}
    with pytest.raises(StillMasked):
        unmasked({"args": {"name": "colour", "value": "[masked]"}}, masked(true), true)


@pytest.mark.parametrize("was_in_clear", [False, True])
async def test_a_reseal_puts_a_proposal_under_the_newest_key(was_in_clear):
    envelope = holding({"type": "t", "diff": {"password": {"to": PASSWORD}}})
    old = ENVELOPE.encode(envelope if was_in_clear else encrypted(envelope, CIPHER), "avro")
    assert PASSWORD not in repr(as_shown(ENVELOPE.decode(old)))
    new = renewed_entry(Cipher(["new key", "old key"]), "avro", KeyedRecord(b"a", old, b"")).value
    action, record = Action("a", "a", "agent", for_connector(ENVELOPE.decode(new))), Record(password=None)
    with pytest.raises(Unfit, match="a key that is not in signing_key"):
        await run(wrapped(record, "old key"), action)
    stored = await run(wrapped(record, "new key"), action)
    assert record.fields == {"password": PASSWORD} and PASSWORD not in repr([new, stored])
