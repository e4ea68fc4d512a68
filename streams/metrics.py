"""Every metric, declared once. Count after the commit, and label only with closed sets."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import Counter, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

ACTIONS = Counter(
    "signoff_actions_total",
    "Arrivals of actions in a status. Agents that the configuration does not list are `other`.",
    ["agent", "risk_level", "status"],
)
REVIEWS = Counter(
    "signoff_reviews_total",
    "Decisions by `kind` rule, ai or human: approve, reject or escalate.",
    ["kind", "reviewer", "decision"],
)
DEAD_LETTERS = Counter("signoff_dead_letters_total", "Records that were refused.")


def count(counter: Counter, labels: Iterable[tuple[str, ...]]) -> None:
    for values, times in Tally(labels).items():
        counter.labels(*values).inc(times)
