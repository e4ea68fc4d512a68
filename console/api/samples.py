"""Blind judging: people say what they would have done with a sample of the AI reviewer's cases."""

import asyncio
import json
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec.structs import replace
from pydantic import Field

from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.errors import Problem
from signoff.console.services import Console
from signoff.processors.presentation.changes import as_text
from signoff.schemas import ids
from signoff.schemas.escape import visible
from signoff.schemas.reviewer import Judgement, Sample
from signoff.schemas.strict_json import field_path
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.clock import now_ms

SAMPLE_KEPT_MS = 7 * 24 * 3_600_000


class Skipping(Input):
    skip: Annotated[int, Field(ge=0)] = 0


class Judging(Input):
    decision: Literal["approve", "reject"]


async def next_sample(call: Call) -> web.Response:
    """`{waiting, sample}`: the oldest that nobody has judged, with no verdict, no outcome and no action id."""
    call.caller.require_person("approver")
    # Oldest first: a later action of the same task would tell how this one ended.
    measures = await call.console.current_samples()
    waiting = sorted(measures.unjudged.values(), key=lambda sample: (sample.at, sample.id))
    if not waiting:
        return reply({"waiting": 0, "sample": None})
    sample = waiting[call.query(Skipping).skip % len(waiting)]
    parts = {name: _shown(part) for name, part in json.loads(sample.case or "{}").items() if part}
    return reply({"waiting": len(waiting), "sample": {"id": sample.id, "parts": parts}})


async def judge_sample(call: Call) -> web.Response:
    """Say whether you would have let it run. This measures the reviewer, and changes no action."""
    call.caller.require_person("approver")
    console, decision = call.console, (await call.body(Judging)).decision
    measures, sample_id = await console.current_samples(), call.request.match_info["id"]
    sample = next((each for each in measures.unjudged.values() if each.id == sample_id), None)
    if sample is None:
        is_judged = any(each.id == sample_id for each in measures.judged.values())
        raise Problem(409, "it has been judged already") if is_judged else Problem(404, "no sample has this id")
    judged = replace(sample, case=None, quotes=(), judgement=Judgement(call.caller.name, decision, now_ms()))
    await _store(console, sample, msgspec.json.encode(judged))
    await measures.catch_up(1)  # reading it back witnesses it
    result = "upheld" if decision == sample.decision else "overturned"
    metrics.JUDGEMENTS.labels(sample.model, sample.decision, result).inc()
    return reply({"id": sample.id, "decision": decision})


async def drop_old_and_erased_samples(console: Console) -> None:
    """An unjudged sample is a copy of content, which must not outlive an erasure."""
    while True:
        await asyncio.sleep(2)
        if console.measures.current.is_set() and (unjudged := console.measures.unjudged):
            quoted = {key: {sample.action_id, *sample.quotes} for key, sample in unjudged.items()}
            erased = await asyncio.to_thread(console.view.table.erased_among, set().union(*quoted.values()))
            for key, action_ids in quoted.items():
                if (sample := unjudged.get(key)) and (erased & action_ids or sample.at < now_ms() - SAMPLE_KEPT_MS):
                    await _store(console, sample, None)


async def _store(console: Console, sample: Sample, value: bytes | None) -> None:
    await console.link.store(Topic.REVIEWS, ids.partition_of(sample.action_id) or 0, sample.key, value)


def _shown(node: Any, steps: tuple[str | int, ...] = ()) -> list[tuple[str, str]]:
    """Every value under its path, as text in which nothing can hide."""
    if node and isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        return [pair for step, child in children for pair in _shown(child, (*steps, step))]
    return [(visible(field_path(steps)), visible(as_text(node), keep="\n\t"))]


ENDPOINTS = [
    Endpoint("GET", "/v1/samples/next", next_sample, Skipping),
    Endpoint("POST", "/v1/samples/{id}/judgement", judge_sample, body=Judging),
]
