"""An action as a mail. Addresses are taken only in forms that the policy reads in the same way."""

import hashlib
import re
from dataclasses import dataclass
from email import policy
from email.header import Header
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, PlainValidator

from signoff.connectors import arguments
from signoff.connectors.base import Action, Unfit

MAX_RECIPIENTS = 100  # what every server must accept (RFC 5321)

_ATOM, _LABEL = r"[A-Za-z0-9_+'=&#$*^~-]+", r"[A-Za-z0-9-]{1,63}"
_ADDRESS = re.compile(rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*")
_NAMED = re.compile(r"""(?:"([\w .,'&-]{1,100})" ?|(\w[\w .'&-]{0,100}))?<(.*)>""")
_ONE_OF_A_LIST = re.compile(r'(?:"[^"]*"|[^,;])+')


class Mailbox(NamedTuple):
    name: str
    address: str


def mailbox(text: str) -> Mailbox:
    named = _NAMED.fullmatch(text := text.strip(" "))
    name, address = (named[1] or named[2] or "", named[3]) if named else ("", text)
    # The policy takes what starts with `www.` for a link, and so would not count it as a recipient.
    if len(address) > 254 or not _ADDRESS.fullmatch(address) or text.lower().startswith("www."):
        raise ValueError(f"{text[:100]!r} should be written as ann@example.com or Ann <ann@example.com>, in ASCII")
    return Mailbox(name.strip(), address)


def _mailboxes(value: Any) -> list[Mailbox]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("should be an address or a list of addresses")
    return [mailbox(part) for text in texts for part in _ONE_OF_A_LIST.findall(text) if part.strip(" ")]


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\x85\u2028\u2029]", text):
        raise ValueError("should be one line, with no control character")
    return text


_Mailboxes = Annotated[list[Mailbox], PlainValidator(_mailboxes)]


class _Fields(arguments.Arguments):
    to: _Mailboxes = []
    cc: _Mailboxes = []
    bcc: _Mailboxes = []
    reply_to: _Mailboxes = []
    subject: Annotated[str, Field(max_length=900), AfterValidator(_one_line)] = ""
    body: str = ""
    html: str | None = None


@dataclass(frozen=True)
class Mail:
    message_id: str
    recipients: list[str]
    data: bytes


def compose(action: Action, sender: Mailbox) -> Mail:
    args = dict(arguments.args_of(action))
    if str(args.pop("from", None) or sender.address).lower() != sender.address.lower():
        raise Unfit(f"mail is sent only from {sender.address}; leave args.from out")
    fields = arguments.parse(args, _Fields)
    recipients = list({box.address.lower(): box.address for box in fields.to + fields.cc + fields.bcc}.values())
    if not 0 < len(recipients) <= MAX_RECIPIENTS:
        raise Unfit(f"args.to, cc and bcc name {len(recipients)} recipients; a mail takes 1 to {MAX_RECIPIENTS}")

    # The older API, since the newer one decodes `=?...?=` in a header and would send other text than people saw.
    message: Message = MIMEText(fields.body, "plain", "utf-8")
    if fields.html is not None:
        message = MIMEMultipart("alternative", None, [message, MIMEText(fields.html, "html", "utf-8")])
    for name, boxes in {"From": [sender], "To": fields.to, "Cc": fields.cc, "Reply-To": fields.reply_to}.items():
        if boxes:
            message[name] = ", ".join(map(formataddr, boxes))
    is_plain = fields.subject.isascii() and "=?" not in fields.subject
    message["Subject"] = fields.subject if is_plain else Header(fields.subject, "utf-8", header_name="Subject").encode()
    message["Date"] = formatdate(usegmt=True)
    message_id = f"<{hashlib.sha256(action.key.encode()).hexdigest()[:32]}@{sender.address.partition('@')[2]}>"
    message["Message-ID"] = message_id
    return Mail(message_id, recipients, message.as_bytes(policy=policy.compat32.clone(linesep="\r\n")))
