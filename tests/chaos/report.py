"""A run's figures, and which of them break a promise."""

import bisect
import collections
import os
import statistics

from chaos.script import TARGETS

RESUME_WITHIN_SECONDS = 15
_FLAWS = ("effects_twice", "effects_without_approval", "without_outcome", "wrong_outcomes")


def report(run):
    checker, options, rounds = run.checker, run.options, run.rounds
    by_target = collections.Counter(target for target, _ in checker.doubts)
    starts = [each.began_at for each in rounds]
    by_round = collections.Counter(_round_at(starts, at) for _, at in checker.doubts)
    doubts = [(each, by_round[number]) for number, each in enumerate(rounds)]
    restarts = [count for each, count in doubts if not each.faults]
    struck = [each for each in rounds if each.resumed_after is not None]
    figures = {
        "seed": options.seed,
        "roles": options.roles,
        "without": options.without,
        "apart": options.apart,
        "single_node": options.single_node,
        "seconds": round(run.seconds),
        "cpu_seconds": round(sum(os.times()[:4])),
        "actions": len(checker.actions),
        "sent": dict(run.driver.sent),
        "statuses": dict(collections.Counter(action.status or "none" for action in checker.actions)),
        "effects": sum(len(action.effects) for action in checker.actions),
        "repeats_absorbed_by_key": sum(target.repeats_absorbed for target in run.targets),
        "faults": sum(len(each.faults) for each in rounds),
        "faults_by_kind": dict(collections.Counter(str(fault) for each in rounds for fault in each.faults)),
        "audit_offsets_compacted": run.compacted_offsets,
        "markers_skipped": sum(broker.markers_skipped() for broker in run.brokers),
        "hangs_finished": sum(worker.hangs_finished() for worker in run.every_worker),
        "workers_that_ended_by_themselves": sum(worker.crashes for worker in run.every_worker),
        **{flaw: len(checker.flaws[flaw]) for flaw in _FLAWS},
        "log_verifies": run.log_verifies,
        "max_in_flight": options.max_in_flight,
        "in_doubt": {
            **{target: by_target[target] for target in TARGETS},
            "most_per_executor_fault": max(
                (count / each.executors_struck for each, count in doubts if each.executors_struck), default=0
            ),
            "with_no_executor_fault": by_round[-1]
            + sum(count for each, count in doubts if each.faults and not each.executors_struck),
            "in_rolling_restart": sum(restarts) if restarts else None,
        },
        "seconds_to_resume": {
            hardest: _spread([each.resumed_after for each in struck if each.hardest == hardest])
            for hardest in sorted({each.hardest for each in struck})
        },
        "stalled": run.stalled,
        "examples": {flaw: numbers[:5] for flaw, numbers in checker.flaws.items() if numbers},
    }
    return figures | {"broken": _broken(figures)}


def _round_at(starts, at):
    """A round ends only once later work has come back on every partition, so its doubts are announced within it."""
    return bisect.bisect(starts, at) - 1


def _spread(seconds):
    late = sum(each > RESUME_WITHIN_SECONDS for each in seconds)
    median, most = round(statistics.median(seconds), 1), round(max(seconds), 1)
    return {"rounds": len(seconds), "median": median, "most": most, f"over_{RESUME_WITHIN_SECONDS}": late}


def _broken(figures):
    """Time to resume is left to the reader: it depends on the machine."""
    doubts = figures["in_doubt"]
    checks = {
        **{flaw: figures[flaw] for flaw in (*_FLAWS, "stalled")},
        "log_verifies": not figures["log_verifies"],
        "in_doubt.most_per_executor_fault": doubts["most_per_executor_fault"] > figures["max_in_flight"],
        **{f"in_doubt.{name}": doubts[name] for name in (TARGETS[0], "with_no_executor_fault", "in_rolling_restart")},
    }
    return [name for name, failed in checks.items() if failed]
