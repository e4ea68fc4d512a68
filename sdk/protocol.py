"""The clients' logic, with no I/O: each exchange yields requests and pauses, and is sent the responses."""

import json
import os
import random
import time
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from signoff.errors import Conflict, OverQuota, Refused, SignoffError, Unavailable
from signoff.outcome import Outcome

LONGEST_POLL_SECONDS = 25  # below the idle timeout of most proxies
ANSWER_WITHIN_SECONDS = 35
REQUEST_ID = "Signoff-Request-Id"

T = TypeVar("T")


class Request(NamedTuple):
    method: str
    path: str
    body: bytes | None
    timeout: float
    headers: dict[str, str]


class Response(NamedTuple):
    status: int  # 0 if there was no answer
    body: bytes
    retry_after: str = ""  # the header


Exchange = Generator[Request | float, Response, T]


def encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def action_path(action_id: str, verb: str = "") -> str:
    return f"/v1/actions/{quote(action_id, safe='')}{verb and '/'}{verb}"


def call(
    method: str,
    path: str,
    body: bytes | None = None,
    *,
    patience: float = 0,
    headers: dict[str, str] | None = None,
    **query: Any,
) -> Exchange[Any]:
    """One request, repeated for `patience` seconds after an outage or a 429. Give none where a repeat is not safe."""
    query = {name: value for name, value in query.items() if value is not None}
    target = f"{path}?{urlencode(query, doseq=True)}" if query else path
    request = Request(method, target, body, query.get("wait", 0) + ANSWER_WITHIN_SECONDS, headers or {})
    give_up_at, pause, unanswered = time.monotonic() + patience, 0.05, ""
    while True:
        status, data, retry_after = yield request
        document = _json_object(data)
        if 200 <= status < 300 and document:
            return document
        detail = document.get("detail") or (f"HTTP {status}: is this signoff's URL?" if status else data.decode())
        left = give_up_at - time.monotonic()
        if status == 429:
            seconds = max(1.0, float(retry_after) if retry_after.isdecimal() else 0)
            if seconds > left:  # an earlier try that got no answer may be stored, so then it is no refusal
                raise Unavailable(unanswered) if unanswered else OverQuota(detail, seconds)
            yield min(left, seconds + random.random())  # so that a fleet does not come back all at once
        elif 0 < status < 500:
            raise (Conflict if status == 409 else Refused)(status, detail, document.get("field"))
        elif pause > left:
            raise Unavailable(detail)
        else:
            yield pause
            pause, unanswered = min(2 * pause, 2), detail


def propose(proposal: bytes, wait: float, patience: float, request_id: str | None = None) -> Exchange[dict[str, Any]]:
    """Every resend has the same request id, so that one call is one action even with no idempotency key."""
    if request_id is None:
        request_id = os.urandom(16).hex()
    elif not (request_id.isascii() and request_id.isprintable()):  # the gate checks the rest
        raise SignoffError("request_id should be 1 to 128 letters, digits, _ or -")
    try:
        return (yield from _until_classified(proposal, wait, patience, {REQUEST_ID: request_id}))
    except Unavailable as error:
        if not _json_object(proposal).get("idempotency_key"):
            error.args = (f"{error} (it has no idempotency_key and may still run, so a new call could run it twice)",)
        error.request_id = request_id
        raise


def _until_classified(
    proposal: bytes, wait: float, patience: float, headers: dict[str, str]
) -> Exchange[dict[str, Any]]:
    give_up_at, unread = time.monotonic() + patience, None
    while True:
        try:
            outcome: dict[str, Any] = yield from call(
                "POST", "/v1/actions", proposal, patience=patience, headers=headers, wait=wait
            )
        except OverQuota as refusal:
            raise unread or refusal from None
        if outcome["risk_level"]:  # until the gate has read it, the key may yet turn out to hold other content
            return outcome
        unread = Unavailable(f"{outcome['id']} is stored, but no gate has read it yet; proposing it again is safe")
        if time.monotonic() > give_up_at:
            raise unread


def wait(action_id: str, timeout: float | None, patience: float) -> Exchange[dict[str, Any]]:
    return _poll(action_path(action_id), timeout, patience)


def ready(action_id: str, timeout: float | None, patience: float) -> Exchange[Outcome]:
    return Outcome.from_json((yield from _poll(action_path(action_id, "outcome"), timeout, patience)))


def outcomes(cursor: str | None, patience: float) -> Exchange[tuple[list[Outcome], str]]:
    page = yield from call("GET", "/v1/outcomes", patience=patience, cursor=cursor, wait=LONGEST_POLL_SECONDS)
    return [Outcome.from_json(item) for item in page["items"]], page["next"]


def _poll(path: str, timeout: float | None, patience: float) -> Exchange[dict[str, Any]]:
    give_up_at = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        left = max(0, give_up_at - time.monotonic())
        poll = round(min(left, LONGEST_POLL_SECONDS), 3)
        document: dict[str, Any] = yield from call("GET", path, patience=min(left, 10 * patience), wait=poll)
        outcome = Outcome.from_json(document)
        if outcome.settled or outcome.claimable or time.monotonic() >= give_up_at:
            return document


def _json_object(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
