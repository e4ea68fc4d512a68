"""Draws a sequence of events from a seed, plays it, and cuts one that fails down to the steps that matter."""

import random

from signoff.schemas.envelope import UNSETTLED
from simulation import events
from simulation.executor import MINUTE
from simulation.promises import PROMISES, Sent
from simulation.world import World

STEPS = 30


def sequence(seed, needs=()):
    """(event, its own seed) for each step. Each sequence has only some kinds of event, so that those meet often."""
    draw = random.Random(seed)
    kinds = [events.workers_catch_up, events.workers_make_headway, *needs]
    kinds += draw.sample(events.EVENTS, 2 if needs else draw.randint(4, len(events.EVENTS)))
    return [(kind, draw.randrange(2**16)) for kind in (events.some_actions_are_waiting, *draw.choices(kinds, k=STEPS))]


def play(steps, promises=PROMISES):
    """Check the promises after each step. Once the faults stop and the deadlines pass, every action must end."""
    world, sent = World(), Sent()
    for event, seed in [*steps, *[(_hours_pass, 0)] * 4, (events.frozen_executors_wake, 0)]:
        event(world, sent, random.Random(seed))
        for promise in promises:
            try:
                promise(world, sent)
            except AssertionError as error:
                raise AssertionError(f"{promise.__name__} is broken: {error}") from error
    for envelope in world.envelopes.values() if promises is PROMISES else ():
        assert (envelope.undo or envelope).status not in UNSETTLED, f"it never ended: {envelope}"


def fails(steps):
    try:
        play(steps)
    except AssertionError:
        return True
    return False


def shortened(steps):
    """A failing sequence from which no single step can be dropped."""
    for index in reversed(range(len(steps))):
        if fails(shorter := steps[:index] + steps[index + 1 :]):
            return shortened(shorter)
    return steps


def _hours_pass(world, sent, draw):
    world.run_until_idle()
    world.pass_time(180 * MINUTE)
    world.run_until_idle()
