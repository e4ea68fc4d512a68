"""The reviewer's role: a lane for each partition, and what its lanes share."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from signoff.processors.review.labelled import Labelled
from signoff.schemas.envelope import Wait
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.background import keep_running, running
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.reviewer.accuracy_monitor import AccuracyMonitor
from signoff.streams.reviewer.model_client import ModelClient
from signoff.streams.reviewer.pending import PendingReviews
from signoff.streams.reviewer.review_loop import ReviewLoop
from signoff.streams.reviewer.task_history import TaskHistory
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.worker import Role
from signoff.streams.samples import Samples


class Reviewer:
    def __init__(self, model_client: ModelClient, probes: Sequence[Labelled]) -> None:
        self._model_client, self._probes = model_client, probes
        self._queues: set[PendingReviews] = set()

    @asynccontextmanager
    async def role(self, control: Control) -> AsyncIterator[Role]:
        cluster = control.cluster
        model_client, tasks, samples = self._model_client, TaskHistory(cluster), Samples(control)

        async def serve(lane: Lane) -> None:
            pending = PendingReviews(lane)
            self._queues.add(pending)
            model_client.take_share(len(self._queues) / cluster.partitions)
            try:
                async with running(pending.follow()) as group:
                    await pending.current.wait()
                    if lane.partition == 0:
                        monitor = AccuracyMonitor(model_client, self._probes, control, samples, lane)
                        group.create_task(monitor.follow_judgements())
                        group.create_task(monitor.keep_probing())
                    reviews = ReviewLoop(model_client, control, tasks, samples, pending, lane)
                    group.create_task(reviews.run(group.create_task))
                    await lane.serve(lambda _: None)  # its tasks add what they send
            finally:
                self._queues.remove(pending)
                model_client.take_share(len(self._queues) / cluster.partitions)

        metrics.start_reviewer_at_zero(model_client.settings.model)
        metrics.REVIEWER_IN_SERVICE.labels(model_client.settings.model).set_function(
            lambda: control.snapshot.reviewer.in_service
        )
        metrics.QUEUE_DEPTH.labels(Wait.REVIEWER).set_function(lambda: sum(len(each.turns) for each in self._queues))
        metrics.QUEUE_AGE.labels(Wait.REVIEWER).set_function(self._longest_wait)
        async with running(
            keep_running("the reader of tasks", tasks.follow), keep_running("the reader of reviews", samples.follow)
        ):
            yield Role("reviewer", Topic.PENDING, {"reviewer": serve})

    def _longest_wait(self) -> float:
        due = [next(iter(queue.turns.values())).due_at for queue in self._queues if queue.turns]
        return max(0, now_ms() - min(due) + self._model_client.settings.overdue) / 1000 if due else 0
