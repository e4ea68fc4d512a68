import ssl

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.connectors.base import NotSent, Refused, Unanswered, Unfit
from signoff.connectors.kinds import settings_by_kind
from signoff.connectors.smtp.message import compose, mailbox
from signoff.processors.findings.destinations import KnownDestinations
from signoff.processors.findings.inspection import inspect
from signoff.schemas.proposal import proposal_from
from support.connector_fixtures import SmtpRig, action, run

SENDER = mailbox("sales@acme.test")


async def test_the_bcc_gets_the_mail_and_no_header_names_it(smtp, connect):
    proposal = smtp.proposal(cc='"Lee, B" <b@acme.test>; 王伟 <wang@acme.test>', bcc=["eve@else.test", "ANN@acme.test"])
    _, result = await run(connect(smtp.entry), action(proposal))
    recipients, message = smtp.mails[-1]
    assert sorted(map(str.lower, recipients)) == ["ann@acme.test", "b@acme.test", "eve@else.test", "wang@acme.test"]
    assert [box.display_name for box in message["Cc"].addresses] == ["Lee, B", "王伟"]
    assert "eve@" not in message.as_string()
    assert (result["recipients"], result["message_id"]) == (recipients, message["Message-ID"])


_ADDRESSES = st.sampled_from(["ann@acme.test", "Bob+1@Else.test", "www.eve@else.test", "o'k@x", "a=b@c.test"])
_NOISE = st.sampled_from([*' ,;<>"():\\\n\t%!@.\u200b', "", "", "Ann ", '"A, B" ', "mailto:", "www.", "J. O'Neil "])
_NAMED = st.builds("{}<{}>".format, _NOISE, _ADDRESSES)
_LIST = st.lists(_ADDRESSES | _NAMED | st.builds("{}{}{}".format, _NOISE, _ADDRESSES, _NOISE), min_size=1, max_size=3)
_FIELD = _LIST | st.builds(str.join, st.sampled_from([",", ", ", ";", " "]), _LIST)


@settings(max_examples=600)
@given(st.dictionaries(st.sampled_from(["to", "cc", "bcc"]), _FIELD, min_size=1, max_size=2))
def test_it_sends_to_exactly_the_addresses_that_the_policy_checked(args):
    proposal = {"type": "email.send", "args": args}
    try:
        sent = {address.lower() for address in compose(action(proposal), SENDER).recipients}
    except Unfit:
        return
    checked = inspect(proposal_from(proposal), KnownDestinations()).destinations
    assert {each.kind for each in checked} == {"recipient"}
    if all(each.domain for each in checked):  # what the policy cannot read counts as external
        assert {each.value for each in checked} == sent


def test_the_message_id_follows_from_the_key(smtp):
    one, other = action(proposal := smtp.proposal()), action(proposal)
    assert compose(one, SENDER).message_id == compose(one, SENDER).message_id != compose(other, SENDER).message_id


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"subject": "Hi\r\nBcc: eve@else.test"}, "args.subject: should be one line"),
        ({"to": "ann@acme.test\r\nRCPT TO:<eve@else.test>"}, "args.to"),
        ({"to": "eve%else.test@acme.test"}, "args.to"),
        ({"bcc": "www.eve@else.test"}, "args.bcc"),
        ({"cc": [{"address": "eve@else.test"}]}, "args.cc"),
        ({"to": []}, "name 0 recipients"),
        ({"cc": [f"n{n}@acme.test" for n in range(100)]}, "name 101 recipients"),
        ({"from": "boss@acme.test"}, "only from sales@acme.test"),
        ({"attachments": ["a.pdf"]}, "args.attachments is not supported"),
    ],
)
async def test_bad_input_is_refused_by_name(smtp, connect, args, cause):
    with pytest.raises(Unfit, match=cause):
        await run(connect(smtp.entry), action(smtp.proposal(**args)))


@pytest.mark.parametrize("subject", ["=?utf-8?q?Hi=0D=0ABcc:_eve@else.test?=", "报价" * 100, "word " * 150 + "end"])
async def test_subject_and_body_arrive_as_they_were_approved(smtp, connect, subject):
    body = "Hello\r\n.\r\nMAIL FROM:<x@acme.test>\n" + "长" * 2000
    await run(connect(smtp.entry), action(smtp.proposal(subject=subject, body=body, html="<p>Hello</p>")))
    _, message = smtp.mails[-1]
    assert (message["Subject"], message["Bcc"]) == (subject, None)
    assert [part.get_content() for part in message.iter_parts()] == [body, "<p>Hello</p>"]


@pytest.mark.parametrize(
    ("args", "setback", "state"),
    [
        ({"cc": "nobody@acme.test"}, Refused, "old"),
        ({"cc": "busy@acme.test"}, NotSent, "old"),
        ({"subject": "refuse"}, Refused, "old"),
        ({"subject": "drop"}, Unanswered, "new"),
    ],
)
async def test_only_a_lost_answer_leaves_doubt(smtp, connect, args, setback, state):
    target, proposal = connect(smtp.entry), smtp.proposal(**args)
    with pytest.raises(setback) as caught:
        await run(target, action(proposal))
    assert (caught.type, smtp.state(proposal)) == (setback, state)
    assert "of-the-tests" not in target.reason(caught.value)


async def test_a_wrong_password_is_a_refusal(smtp, connect):
    with pytest.raises(Refused, match="user name or password"):
        await run(connect(smtp.entry, password="not the one"), action(smtp.proposal()))


def test_tls_is_the_default_off_loopback(smtp):
    chosen = settings_by_kind(smtp.entry | {"port": None})
    assert chosen.transport("127.0.0.1") == ("none", 25)
    assert chosen.transport("mail.example") == chosen.transport("127.mail.example") == ("starttls", 587)


async def test_tls_is_not_skipped_for_a_server_that_lacks_it(smtp, connect):
    with pytest.raises(NotSent, match="STARTTLS"):
        await run(connect(smtp.entry, tls="starttls"), action(smtp.proposal()))


@pytest.mark.parametrize(("tls", "option"), [("starttls", "tls_context"), ("implicit", "ssl_context")])
async def test_the_certificate_is_verified(connect, tmp_path, tls, option):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with SmtpRig(**{option: context}) as rig:
        with pytest.raises(NotSent, match="certificate cannot be verified"):
            await run(connect(rig.entry, tls=tls), action(rig.proposal()))
        await run(connect(rig.entry, tls=tls, ca_file="ca.pem"), action(rig.proposal()))
        assert len(rig.mails) == 1
