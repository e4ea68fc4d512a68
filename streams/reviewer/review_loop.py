"""A lane's reviews. Many are under way at once, so a slow one holds up no other."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import SystemRandom

from signoff.connectors.models import NoVerdict, Unavailable
from signoff.processors.gate.stages import OUT_OF_SERVICE
from signoff.processors.policy.teams import policy_of, versions_in
from signoff.processors.review.cases import case_of
from signoff.schemas.control_records import PolicyText, archive_key
from signoff.schemas.envelope import Envelope, Review
from signoff.schemas.errors import UserError
from signoff.schemas.messages import Reviewed
from signoff.schemas.reviewer import Sample
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.reviewer.model_client import ModelClient
from signoff.streams.reviewer.pending import PendingReviews, Turn
from signoff.streams.reviewer.task_history import TaskHistory
from signoff.streams.runtime.lane import Lane
from signoff.streams.samples import Samples

MAX_UNJUDGED = 1000  # while this many samples wait, no more are drawn
_draw = SystemRandom().random


class ReviewLoop:
    def __init__(
        self,
        model_client: ModelClient,
        control: Control,
        tasks: TaskHistory,
        samples: Samples,
        pending: PendingReviews,
        lane: Lane,
    ) -> None:
        self._model_client, self._control, self._tasks, self._samples = model_client, control, tasks, samples
        self._pending, self._lane, self._model = pending, lane, model_client.settings.model

    async def run(self, spawn: Callable[..., asyncio.Task[None]]) -> None:
        slots = self._model_client.slots
        while True:
            turn = await self._pending.next()
            await slots.acquire()
            try:
                review = spawn(self._review(turn))
            except BaseException:  # the lane is closing, and the slots outlive it
                slots.release()
                raise
            review.add_done_callback(lambda _: slots.release())

    async def _review(self, turn: Turn) -> None:
        if not self._is_wanted(turn):
            return
        try:
            envelope, context = await self._pending.read(turn)
            earlier, has_more = await self._tasks.before(envelope)
            checklist = await self._checklist(envelope)
            case = self._model_client.quote(checklist, case_of(envelope, context, list(earlier.values()), has_more))
            system = self._model_client.system_for(checklist, case)
            has_turn = False
            while self._is_wanted(turn):
                if has_turn:
                    self._report(turn, await self._model_client.ask(system, case), case, tuple(earlier), envelope.team)
                    return
                has_turn = await self._model_client.rate_limiter.turn(1)
        except Unavailable:
            metrics.REVIEWER_ERRORS.labels(self._model, "unavailable").inc()
            self._pending.ask_again(turn)
        except NoVerdict as error:
            self._give_up(turn, f"no verdict from the AI reviewer: {error}")
            self._lane.after_commit(metrics.REVIEWER_ERRORS.labels(self._model, error.cause).inc)

    def _is_wanted(self, turn: Turn) -> bool:
        if not self._pending.is_current(turn) or now_ms() >= turn.due_at:  # the gate hands over what is overdue
            return False
        if not (in_service := self._control.snapshot.reviewer.in_service):
            self._give_up(turn, OUT_OF_SERVICE)
        return in_service

    async def _checklist(self, envelope: Envelope) -> list[str]:
        """The checklists of the policy versions that sent the action here, which may no longer be in force."""
        snapshot, keys = self._control.snapshot, [archive_key(each) for each in versions_in(envelope.policy_version)]
        if (policy := snapshot.policy_for(envelope.team)) and policy.version == envelope.policy_version:
            return policy.checklist(envelope.type, envelope.agent)
        if any(key not in snapshot.settings for key in keys):
            snapshot = await self._control.refresh()
        if len(texts := [text for key in keys if (text := snapshot.get(key, PolicyText))]) == len(keys):
            with suppress(UserError):
                lists = [policy_of(text).checklist(envelope.type, envelope.agent) for text in texts]
                return list(dict.fromkeys(question for questions in lists for question in questions))
        raise NoVerdict("refused", f"it cannot read the checklists of policy {envelope.policy_version}")

    def _give_up(self, turn: Turn, problem: str) -> None:
        self._lane.send(Topic.DECISIONS, turn.id.encode(), Reviewed(turn.digest, None, problem, id=turn.id))

    def _report(self, turn: Turn, review: Review, case: str, quotes: tuple[str, ...], team: str | None) -> None:
        """A verdict and its sample are committed together, so that no crash can bias the sample."""
        self._lane.send(Topic.DECISIONS, turn.id.encode(), Reviewed(turn.digest, review, id=turn.id))
        self._lane.after_commit(partial(_count, review))
        is_drawn = _draw() < self._model_client.settings.sample and len(self._samples.unjudged) < MAX_UNJUDGED
        if is_drawn and (ruling := review.ruling) != "escalate":
            name, version = secrets.token_hex(12), review.prompt_version
            sample = Sample(name, turn.id, now_ms(), review.model, version, ruling, case, quotes, team=team)
            self._lane.send(Topic.REVIEWS, sample.key, sample)


def _count(review: Review) -> None:
    metrics.REVIEWER_SECONDS.labels(review.model).observe(review.duration_ms / 1000)
    metrics.REVIEWER_TOKENS.labels(review.model, "input").inc(review.input_tokens)
    metrics.REVIEWER_TOKENS.labels(review.model, "output").inc(review.output_tokens)
