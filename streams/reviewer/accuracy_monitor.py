"""Measures the reviewer's accuracy. It runs in the lane of partition 0, so a deployment has only one."""

import asyncio
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from signoff.connectors.models import NoVerdict, Unavailable
from signoff.processors.review import accuracy
from signoff.processors.review.cases import case_of_verdict
from signoff.processors.review.labelled import Labelled, every_pack
from signoff.schemas.control_records import REVIEWER, ReviewerService
from signoff.schemas.reviewer import Probing
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.reviewer.model_client import ModelClient
from signoff.streams.runtime.lane import Lane
from signoff.streams.samples import Samples

log = logging.getLogger(__name__)


class AccuracyMonitor:
    def __init__(
        self,
        model_client: ModelClient,
        probes: Sequence[Labelled],
        control: Control,
        samples: Samples,
        lane: Lane,
    ) -> None:
        self._model_client, self._probes, self._settings = model_client, probes, model_client.settings
        self._control, self._samples, self._lane = control, samples, lane

    async def follow_judgements(self) -> None:
        while True:
            await self._samples.current.wait()
            service = self._control.snapshot.reviewer
            judged = self._samples.judged_of(self._settings.model, self._model_client.prompt.version)
            if why := accuracy.too_many_misses(judged, service.at, self._settings.max_miss_rate):
                await self._take_out_of_service(why, service)
            elif missing := await self._samples.missing_since(service.at):
                await self._take_out_of_service(f"{missing} of its judged samples were lost or overwritten", service)
            await asyncio.sleep(1)

    async def keep_probing(self) -> None:
        while not await self._samples.catch_up(60):
            pass
        record = Probing(self._settings.model, self._model_client.prompt.version, now_ms())
        record = self._samples.probings.get(record.key, record)  # so that a restart does not delay the next round
        while True:
            self._lane.send(Topic.REVIEWS, record.key, record)
            await asyncio.sleep((record.at + self._settings.probe_every - now_ms()) / 1000)
            record = await self._round(record)

    async def _round(self, record: Probing) -> Probing:
        """A probe goes from here to the model and back. It is on no topic, so nothing could execute it."""
        service = self._control.snapshot.reviewer
        rulings = await asyncio.gather(*map(self._ruling_on, self._probes))
        answers = [(probe, ruling) for probe, ruling in zip(self._probes, rulings, strict=True) if ruling]
        if why := accuracy.too_many_wrong_probes(answers, self._settings.max_wrong_probes):
            await self._take_out_of_service(why, service)
        wrong, errors = tuple(probe.name for probe, ruling in answers if probe.is_wrong(ruling)), rulings.count(None)

        def count() -> None:
            for result, times in (("right", len(answers) - len(wrong)), ("wrong", len(wrong)), ("error", errors)):
                metrics.PROBES.labels(record.model, result).inc(times)

        self._lane.after_commit(count)
        totals = {"asked": record.asked + len(rulings), "wrong": record.wrong + len(wrong)}
        return replace(record, at=now_ms(), errors=record.errors + errors, last_wrong=wrong, **totals)

    async def _ruling_on(self, probe: Labelled) -> str | None:
        policy, proposal = every_pack(), probe.proposal
        verdict = policy.classify(proposal, undoable="diff" in proposal.content)
        checklist = policy.checklist(proposal.type, proposal.agent)
        case = self._model_client.quote(checklist, case_of_verdict(verdict, probe.earlier))
        try:
            return (await self._model_client.ask_in_turn(checklist, case, 2)).ruling
        except (NoVerdict, Unavailable):
            return None

    async def _take_out_of_service(self, why: str, seen: ReviewerService) -> None:
        """Does nothing if an operator has changed the reviewer's service since `seen`."""
        if seen.in_service:
            await self._control.refresh()
            if self._control.snapshot.reviewer == seen:
                await self._control.publish(REVIEWER, ReviewerService, "signoff", in_service=False, reason=why)
                log.warning("the AI reviewer is out of service until `signoff reviewer restore`: %s", why)
