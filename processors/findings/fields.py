"""What the name of a field says about its value."""

from enum import IntEnum, auto
from functools import lru_cache
from typing import Any

import re2

from signoff.processors.findings.folding import fold

_MAX_NAME = 80


class Role(IntEnum):  # hashes far sooner than a plain Enum
    NONE = auto()
    PASSWORD = auto()
    TOKEN = auto()
    PHONE = auto()
    CARD = auto()
    SSN = auto()
    CN_ID = auto()
    STREET = auto()
    RECIPIENT = auto()
    ACCOUNT = auto()
    URL = auto()
    TO = auto()  # a recipient, unless it is a date, a number or a path
    MAYBE_ACCOUNT = auto()  # an account if it is a long number, and otherwise a record or a place
    SOURCE = auto()  # where something comes from, or what is searched for
    PROSE = auto()  # text for a reader, which mentions addresses without sending to them


def _names(pattern: str) -> str:
    """`_` stands for any separator or none, and `~` for any prefix: `~api_key` takes `stripeApiKey`."""
    return pattern.replace("_", "[_ .-]?").replace("~", '[^"]*')


PASSWORD_NAMES = _names("pass_(?:word|wd|phrase|code)|(?:db|smtp|user|admin)_pass|pwd|secret|密码|口令")
TOKEN_NAMES = _names(
    "token|(?:api|access|secret|private|signing|encryption|auth|account|master|license)_key|credentials?|密钥|秘钥|令牌"
)
# Tokens that only mark a place or a request.
HARMLESS_TOKEN_NAMES = _names(
    "(?:page|next|prev|previous|continuation|pagination|cursor|sync|delta|resume|idempotency|request|client"
    "|start|starting|forward|backward|marker|scroll|after|before|change|cancel|cancellation)_token"
)

# These can make a finding of a value that looks like nothing, so the first scan looks for them.
_TELLING = {
    Role.PASSWORD: f'[^"]*(?:{PASSWORD_NAMES})',
    Role.TOKEN: f'[^"]*(?:{TOKEN_NAMES}|authorization)',
    Role.RECIPIENT: _names(
        "b?cc|~recipients?|receivers?|reply_to|(?:send|forward|mail|email|sms)_to|share_with|invitees?"
        "|(?:to|b?cc|recipient|receiver)_(?:e_mail|addr|address|phone|number|phone_number|list)(?:e?s)?"
        "|收件人|抄送|密送|接收人"
    ),
    Role.ACCOUNT: _names(
        "(?:to|dest|destination|target|recipient|receiver|receiving)_(?:account|acct|iban|wallet|card)(?:_(?:id|no|number))?"
        "|(?:payee|beneficiary)(?:_(?:id|name|account|iban|account_number))?|iban|(?:destination|wallet)_address"
        "|(?:bank_)?account_(?:number|no)|bank_account|收款(?:人|方|账号|账户|帐号)"
    ),
    Role.URL: _names("~urls?|~webhook|uri|link|href|endpoint|host|hostname|website|网址"),
    Role.PHONE: _names("~(?:phone|mobile|fax|电话|手机)(?:_(?:number|no|号码?))?s?|tel|cell|msisdn|联系方式"),
    Role.CARD: _names("~card(?:_(?:number|no|num))?|pan|cc_(?:number|num)|~卡号|银行卡"),
    Role.SSN: _names("~ssn|social_security(?:_(?:number|no))?"),
    Role.CN_ID: _names("id_(?:number|no)|national_id|~身份证(?:号码?)?|证件号码?"),
    Role.STREET: _names(
        "(?:(?:street|home|postal|mailing|shipping|billing|delivery)_)?address(?:_(?:line_)?1)?|~street|~地址|住址"
    ),
}
_QUALIFYING = {
    Role.TO: "to",
    Role.MAYBE_ACCOUNT: "account|destination|账号|账户",
    Role.SOURCE: _names("from~|sender~|source~|author(?:_e_mail)?|~query|q|search~|filter~|keywords?|pattern|发件人"),
    Role.PROSE: _names(
        "~(?:body|contents?|text|message|description|comment|notes?|summary|subject|title|reason|html|patch|string)"
        "|code|diff|正文|内容|备注|主题"
    ),
}
_ROLES = [(Role.NONE, f".*{HARMLESS_TOKEN_NAMES}"), *(_TELLING | _QUALIFYING).items()]  # the first that fits counts
_fitting = re2.Set.FullMatchSet()
for _, _pattern in _ROLES:
    _fitting.Add(f"(?i){_pattern}")
_fitting.Compile()

_CHANGEABLE = frozenset(_TELLING)
_ANY_TELLING = "|".join(_TELLING.values())
TRIGGER = f'"(?:T[oO]|tO)":|(?i)"(?:{_ANY_TELLING})":|"(?:name|key)":"(?:to|{_ANY_TELLING})"'

_PARTIES = frozenset({Role.RECIPIENT, Role.TO, Role.ACCOUNT, Role.SOURCE})
_PARTS_OF_A_PARTY = frozenset({"address", "number", "email", "phone", "account"})


def role_of(key: str, siblings: dict[str, Any], outer: Role) -> Role:
    if key == "value":  # {"name": "DB_PASSWORD", "value": ...}
        name = siblings.get("name", siblings.get("key"))
        return outer if outer is not Role.NONE or not isinstance(name, str) else _named(fold(name[-_MAX_NAME:]))
    if key in ("from", "to") and outer in _CHANGEABLE:  # {"password": {"from": ..., "to": ...}}
        return outer
    if outer in _PARTIES and key in _PARTS_OF_A_PARTY:
        return outer
    return _named(fold(key[-_MAX_NAME:]))


@lru_cache(maxsize=4096)
def _named(key: str) -> Role:
    fits = _fitting.Match(key.encode(errors="replace"))
    return _ROLES[min(fits)][0] if fits else Role.NONE
