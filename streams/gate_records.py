"""Records into the gate's events, and its changes into records."""

from collections.abc import Iterator

import msgspec

from signoff.processors.gate import Arrival, Changes
from signoff.schemas.codec import CLEARANCE, CONTEXT, ENVELOPE, OUTCOME
from signoff.schemas.console_records import Vouched, decode_decision, decrypt_proposal
from signoff.schemas.messages import Decision, Execution
from signoff.schemas.signing import AGENT_SIGNATURE, OUR_SIGNATURE, BadSignature, unverified_state
from signoff.schemas.trace import trace_in
from signoff.streams import limits
from signoff.streams.cluster import Cluster, Record
from signoff.streams.config import Topic
from signoff.streams.feed import Feed
from signoff.streams.lane import Lane
from signoff.streams.outbox import Outbox
from signoff.streams.unframing import Proposals

PROPOSALS_PER_STEP = 700
FEEDBACK_PER_STEP = 4 * PROPOSALS_PER_STEP  # a claim and a result for each, and room to catch up
_EXECUTION = msgspec.json.Decoder(Execution)


def take_arrivals(lane: Lane, proposals: Proposals) -> Iterator[Arrival]:
    for record, framed in proposals.take(PROPOSALS_PER_STEP):
        headers = record.headers
        arrival = Arrival(record.topic, record.partition, record.offset, record.timestamp, record.value, headers)
        if headers and headers[0][0] == OUR_SIGNATURE:
            _read_as_vouched(lane.cluster, record, arrival)
        if arrival.agent is None:  # no header that is added to what the console signed may change its meaning
            arrival.framed = framed
            if len(headers) > 1 or (headers and headers[0][0] != AGENT_SIGNATURE):
                arrival.trace = trace_in(headers)
        yield arrival


def _read_as_vouched(cluster: Cluster, record: Record, arrival: Arrival) -> None:
    try:
        vouched = Vouched.from_state(cluster.verify(Topic.PROPOSED, record))
    except BadSignature:
        return
    arrival.agent, arrival.request, arrival.request_id, arrival.trace = vouched
    arrival.value = decrypt_proposal(cluster.cipher, record.value)


def take_feedback(lane: Lane, feedback: Feed, outbox: Outbox) -> Iterator[Decision | Execution]:
    for topic in (Topic.DECISIONS, Topic.EXECUTIONS):
        signer = lane.cluster.signer(topic, lane.partition)
        for record in feedback.take(lane.tp(topic), FEEDBACK_PER_STEP):
            if topic is Topic.EXECUTIONS and unverified_state(record.headers) == b"claim":
                continue
            try:
                signer.verify(record.key, record.value, record.headers)
                yield (
                    _EXECUTION.decode(record.value)
                    if topic is Topic.EXECUTIONS
                    else decode_decision(lane.cluster.cipher, record.value)
                )
            except (BadSignature, msgspec.DecodeError) as error:
                outbox.refuse(record, error)


def send_changes(lane: Lane, outbox: Outbox, changes: Changes) -> None:
    form = lane.cluster.config.kafka.format
    for clearance in changes.clearances:
        outbox.add(Topic.APPROVED, clearance.id.encode(), CLEARANCE.encode(clearance, form))
    for outcome in changes.outcomes:
        outbox.add(Topic.OUTCOMES, outcome.id.encode(), OUTCOME.encode(outcome, form), outcome.status.encode())
    # The context has a key of its own, so that compaction keeps it while the envelope changes.
    for action_id, context in changes.contexts.items():
        outbox.add(
            Topic.PENDING,
            f"{action_id} context".encode(),
            CONTEXT.encode(context, form) if context else None,
            b"context",
        )
    for action_id, envelope in changes.pending.items():
        state = (envelope and envelope.waiting_for) or "decided"
        outbox.add(
            Topic.PENDING, action_id.encode(), ENVELOPE.encode(envelope, form) if envelope else None, state.encode()
        )
    for request in changes.charges:
        key = limits.budget_key(request.charge)
        outbox.add(Topic.CHARGES, key, msgspec.json.encode(request), partition=lane.cluster.partition_for(key))
    for reply in changes.replies:
        outbox.add(Topic.REPLIES, reply.request.encode(), msgspec.json.encode(reply))
    for arrival, home in changes.forwards:
        outbox.add_as_is(Topic.PROPOSED, home, None, arrival.value, list(arrival.headers), max(0, arrival.at))
    for letter in changes.dead_letters:
        outbox.add_dead_letter(letter)
