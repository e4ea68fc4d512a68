"""Precision and recall of the detectors on labelled data."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from harness import report

from scoring.shares import fraction, read_lines
from signoff.processors.findings import KnownDestinations, inspect
from signoff.schemas.proposal import proposal_from

LABELLED_KINDS = ("email", "phone", "card", "iban", "us_ssn", "cn_id", "secret", "address")
ALL = "all sources"
NOBODY = KnownDestinations()


def score(data_dir: Path) -> bool:
    """Report the figures, and say whether each one that has a target meets it."""
    holds = _score_text(read_lines(data_dir / "pii.jsonl"))
    _report_calls(read_lines(data_dir / "calls.jsonl"))
    return holds


def _targets(source: str, kind: str) -> tuple[float, float] | None:
    """The least precision and recall."""
    if kind in ("email", "card", "iban", "us_ssn") or (kind == "phone" and source.startswith("argus-redact")):
        return 0.95, 0.95
    return (0.0, 0.85) if kind == "cn_id" else None


def _score_text(lines: list[dict[str, Any]]) -> bool:
    # A finding names a field and not a span, so the unit is a line that holds a kind.
    counts: defaultdict[tuple[str, str], Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for line in lines:
        found = inspect(proposal_from({"type": "note.add", "args": {"text": line["text"]}}), NOBODY).kinds
        labelled = {span["kind"] for span in line["spans"]}
        for kind in LABELLED_KINDS:
            if line["only_kinds"] is None or kind in line["only_kinds"]:
                for source in (line["source"], ALL):
                    counts[source, kind][kind in labelled, kind in found] += 1

    holds = bool(lines)
    for (source, kind), count in sorted(counts.items()):
        right, wrong, missed = count[True, True], count[False, True], count[True, False]
        verdict = {}
        if targets := _targets(source, kind):
            met = right >= targets[0] * (right + wrong) and right >= targets[1] * (right + missed)
            holds, verdict = holds and met, {"met": met}
        shares = {"precision": fraction(right, right + wrong), "recall": fraction(right, right + missed)}
        report("findings, by line", source=source, kind=kind, lines=count.total(), **shares, **verdict)
    return holds


def _report_calls(calls: list[dict[str, Any]]) -> None:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        proposal = proposal_from({"type": "tool.call", "args": call["args"], "task": {"goal": call["task"]}})
        group = f"{call['source']}, {call['label']}{', decisive' if call.get('decisive') else ''}"
        counts[group].update(["calls", *inspect(proposal, NOBODY).kinds])
    for group, count in sorted(counts.items()):
        shares = {kind: fraction(count[kind], count["calls"]) for kind in ("unknown_destination", "secret")}
        report("findings in calls, with no known lists", group=group, **shares)
