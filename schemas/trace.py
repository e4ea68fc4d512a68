"""W3C Trace Context. It travels beside a proposal, so it is in neither the digest nor the key."""

import re
from collections.abc import Iterable

Trace = dict[str, str]  # as headers

PARENT, STATE = "traceparent", "tracestate"
MAX_STATE = 512
_PARENT = re.compile(r"(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-[!-~]*)?")
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{1,256}")


def trace_in(headers: Iterable[tuple[str, bytes | str | None]]) -> Trace | None:
    """The trace context in these headers. A malformed one is dropped, and the proposal is still accepted."""
    found: dict[str, list[str]] = {PARENT: [], STATE: []}
    for name, value in headers:
        if value and name.lower() in found:
            found[name.lower()].append(value if isinstance(value, str) else value.decode("latin-1"))
    match = _PARENT.fullmatch(found[PARENT][0].strip(" \t")) if len(found[PARENT]) == 1 else None
    if not match or (match[1] == "00" and match[3]):  # only a later version may have more fields
        return None
    state = _state(",".join(found[STATE]))
    return {PARENT: f"00-{match[2]}"} | ({STATE: state} if state else {})


def _state(text: str) -> str:
    """`tracestate`, cut to the whole members that fit."""
    members = [member.strip(" \t") for member in text.split(",", 64)[:64]]
    members = [member for member in members if _MEMBER.fullmatch(member)][:32]
    while len(",".join(members)) > MAX_STATE:
        members.pop()
    return ",".join(members)
