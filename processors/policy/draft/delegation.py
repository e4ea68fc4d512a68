"""What `policy init --delegate` leaves to the AI reviewer, and on which conditions.

A tool is delegated only if all that makes it a person's decision is on a short list. Anything else keeps its level.
"""

import re
from typing import Any, NamedTuple

from signoff.processors.policy.draft.description import read_description
from signoff.processors.policy.draft.judge import can_do_more
from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.draft.words import CHANGES, NOUNS, PARAMETERS, SHOWS, SUBJECTS, listed, plain_words
from signoff.schemas.verdict import Level

DEFAULT_AMOUNT = 100
PAYMENTS_A_DAY = 10  # for each agent, with its purchases
PACK_RULES = frozenset({"general.send", "general.money", "general.delete"})  # no other is ever overridden

TRADE = (
    "The AI reviewer, and not a person, may clear the messages, payments, purchases and changes to orders that the "
    "person asked for, to a known destination and up to {amount:,}. People are asked less often. In return, a reviewer "
    "that is wrong or fooled lets through what cannot be undone, and a change to an order may cost more than the call "
    "shows. It is only as safe as `task.goal` is honest. Score your model first, with `signoff reviewer eval`. "
    "Credentials, permissions, deleting, publishing, unknown destinations, unreadable amounts and actions with no "
    "`task.goal` stay with people."
)
QUESTION = (
    "You may approve this at L2 although it cannot be undone, but only if the request plainly asks for it. "
    "Does it, with this receiver, these items and this amount?"
)


def _no_field(words: str) -> str:
    return f"![args, diff].exists(part, part.exists(name, name.matches('(?i){words}')))"


_ALWAYS = (
    "task.?goal.orValue('').trim() != ''",
    "destinations.all(d, d.known)",
    "risk.amount <= vars.delegated_amount",
    "!findings.exists(kind, kind in ['secret', 'card', 'us_ssn', 'cn_id', 'customer_list'])",
    "!paths.exists(p, p.credentials || p.system)",
    "asks.all(deed, deed in ['create', 'update', 'send', 'pay'])",
    _no_field("role|permission|passw|secret|token|api.?key"),
    _no_field("attach|(^|_)file"),  # nobody here sees what a file holds
)
_RECIPIENT = ("destinations.exists(d, d.kind != 'url')",)
_NO_ADDRESS = (_no_field("address|street"),)  # the gate cannot tell whether a postal address is known
_NO_QUANTITY = (_no_field("price|quantity|qty|shares|units"),)
# `risk.amount` is the largest number, so it is the total only of one item in an ordinary currency.
_TOTAL = (
    "risk.amount > 0 && risk.records == 1",
    *_NO_QUANTITY,
    "args.all(name, !name.matches('(?i)currency|asset|coin') || args[name].upperAscii() in vars.delegated_currencies)",
)
_ANN = "ann@example.com"


class Kind(NamedTuple):
    name: str
    about: str
    conditions: tuple[str, ...]
    args: tuple[tuple[str, Any], ...]  # of a call that meets them
    spends: bool = False

    def example(self, tool: str) -> dict[str, Any]:
        return {"type": tool, "args": dict(self.args), "task": {"goal": f"Do it for {_ANN}"}}


MESSAGE = Kind("message", "A message to a known recipient", _ALWAYS + _RECIPIENT, (("to", _ANN),))
PAYMENT = Kind(
    "payment", "A small payment to a known payee", _ALWAYS + _RECIPIENT + _TOTAL, (("to", _ANN), ("amount", 1)), True
)
PURCHASE = Kind("purchase", "A small purchase or refund", _ALWAYS + _NO_ADDRESS + _TOTAL, (("amount", 1),), True)
AMENDMENT = Kind("amendment", "A change to an order or a booking", _ALWAYS + _NO_ADDRESS + _NO_QUANTITY, (("id", 1),))
KINDS = (MESSAGE, PAYMENT, PURCHASE, AMENDMENT)

_SENDING, _PAYING, _BUYING, _AMENDING, _ORDERS, _NEVER = (
    listed("delegation", key) for key in ("sending", "paying", "buying", "amending", "orders", "never")
)
_GUARDED = SUBJECTS["access"] | SHOWS["credentials"]
_KEPT = _GUARDED | SUBJECTS["production"] | SUBJECTS["publishing"] | SHOWS["personal"] | _NEVER


def kind_of(tool: Tool) -> Kind | None:
    """None for a tool that stays with people."""
    name, description = set(plain_words(tool.name)), read_description(tool.description or "")
    if can_do_more(tool) or name & _KEPT or _GUARDED.intersection(plain_words(tool.description or "")):
        return None
    verbs = {*name, *description.verbs, *description.side_effects}
    grave = {verb for verb in verbs if verb in CHANGES and CHANGES[verb].level == Level.L3}
    money = (name & SUBJECTS["money"]) - _ORDERS
    if name & _AMENDING and name & _ORDERS:
        return AMENDMENT if not money and grave | (name & CHANGES.keys()) <= _AMENDING | _ORDERS else None
    # In `zap_message`, `message` is only what an unknown verb acts on.
    first = plain_words(re.split(r"[.:/]|__", tool.name)[-1])[:1]
    has_verb = CHANGES.keys() & {*first, *(name - NOUNS), *description.verbs}
    if not has_verb or not grave <= _SENDING | _PAYING | _BUYING:
        return None
    parameters = {word for parameter in tool.parameters for word in plain_words(parameter)}
    if grave & _PAYING or (grave & _SENDING and (money or grave & _BUYING or parameters & PARAMETERS["money"])):
        return PAYMENT
    return PURCHASE if name & _BUYING else MESSAGE if name & _SENDING else None
