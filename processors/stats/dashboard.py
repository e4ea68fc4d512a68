"""The figures on the dashboard: rates over time, the funnel, the noisiest rules, people, and the reviewer's errors."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import median

from signoff.processors.review.accuracy import overturned
from signoff.processors.stats.decisions import Ruling, Rulings
from signoff.schemas.reviewer import Probing, Sample
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time

KINDS = ("rule", "ai", "human")
NOISIEST = 10
STAMP_RUN, STAMP_WITHIN_MS = 10, 5000  # this many approvals in a row, most of them this fast
_ONE_DECISION_MS = 300  # votes this close together are one decision on a group


def over_time(since: int, step: int, steps: int, unattended: Mapping[int, int], others: Iterable[Rulings]) -> Json:
    """`unattended` counts, by step, the actions that have no rulings."""
    series = {kind: [Counter[str]() for _ in range(steps)] for kind in KINDS}
    for number, count in unattended.items():
        series["rule"][min(number, steps - 1)]["approve"] += count
    funnel = Counter(proposed=sum(unattended.values()), past_rules=0, to_reviewer=0, to_people=0, rejected_by_people=0)
    rules, people = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[Ruling]](list)
    for action in others:
        said = {(ruling.kind, ruling.decision) for ruling in action.each}
        for ruling in action.each:
            series[ruling.kind][max(0, min((ruling.at - since) // step, steps - 1))][ruling.decision] += 1
            if ruling.kind == "human":
                people[ruling.who].append(ruling)
        rejected = ("human", "reject") in said
        funnel.update(
            proposed=1,
            past_rules=int(("rule", "escalate") in said),
            to_reviewer=int(any(kind == "ai" for kind, _ in said)),
            to_people=int(action.reached_people),
            rejected_by_people=int(rejected),
        )
        if action.reached_people:
            changed = rejected or ("human", "edit") in said
            rules[action.rule].update(
                asked=1, approved=int(not changed and ("human", "approve") in said), rejected_or_edited=int(changed)
            )
    noisiest = sorted(rules.items(), key=lambda entry: (-entry[1]["asked"], entry[0]))[:NOISIEST]
    return {
        "since": iso_time(since),
        "step_ms": step,
        "rates": {
            kind: {"total": _counts(sum(each, Counter())), "steps": list(map(_counts, each))}
            for kind, each in series.items()
        },
        "funnel": dict(funnel),
        "noisiest_rules": [{"rule": rule or None, **counts} for rule, counts in noisiest],
        "people": [_person(name, sorted(votes, key=lambda vote: vote.at)) for name, votes in sorted(people.items())],
    }


def _counts(decisions: Counter[str]) -> Json:
    return {decision: decisions[decision] for decision in ("approve", "reject", "escalate", "edit")}


def _person(name: str, votes: Sequence[Ruling]) -> Json:
    return {
        "name": name,
        "decisions": len(votes),
        "approval_rate": sum(vote.decision == "approve" for vote in votes) / len(votes),
        "median_seconds": median(vote.waited_ms for vote in votes) / 1000,
        "rubber_stamps": rubber_stamps(votes),
    }


def rubber_stamps(votes: Sequence[Ruling]) -> bool:
    """In a backlog every request has waited long, so the time since the person's last vote counts too."""
    looks = []
    for earlier, vote in zip([None, *votes], votes, strict=False):
        gap = vote.at - earlier.at if earlier else vote.waited_ms
        in_a_group = earlier and gap < _ONE_DECISION_MS and vote.waited_ms > gap and vote.decision == earlier.decision
        if not in_a_group:
            looks.append((vote.decision, min(gap, vote.waited_ms)))
    latest = looks[-STAMP_RUN:]
    approves_all = len(latest) == STAMP_RUN and all(decision == "approve" for decision, _ in latest)
    return approves_all and median(took for _, took in latest) < STAMP_WITHIN_MS


def by_reviewer(judged: Collection[Sample], probings: Collection[Probing]) -> list[Json]:
    """For each model and prompt version, the one that was last in use first."""
    samples, probed = defaultdict(list), {(each.model, each.prompt_version): each for each in probings}
    last_used = {name: probing.at for name, probing in probed.items()}
    for sample in judged:
        samples[name := (sample.model, sample.prompt_version)].append(sample)
        last_used[name] = max(last_used.get(name, 0), sample.at)
    return [
        {
            "model": name[0],
            "prompt_version": name[1],
            "miss": overturned(samples[name], "approve").as_json(),
            "false_block": overturned(samples[name], "reject").as_json(),
            "probes": _probes(probed.get(name) or Probing(*name, at=0)),
        }
        for name in sorted(last_used, key=last_used.__getitem__, reverse=True)
    ]


def _probes(probing: Probing) -> Json:
    counts = {"asked": probing.asked, "wrong": probing.wrong, "errors": probing.errors}
    return counts | {"last_at": iso_time(probing.at) if probing.asked else None, "last_wrong": probing.last_wrong}
