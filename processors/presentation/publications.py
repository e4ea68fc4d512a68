"""The words for a request to change a policy."""

from signoff.processors.policy.publication import Effect, Publication
from signoff.processors.presentation.headline import Deed, counted


def publishing(publication: Publication) -> Deed:
    whose = f"team {publication.team}'s" if publication.team else "the company's"
    if publication.is_rollback:
        return Deed(f"roll {whose} policy back to {publication.policy_version}", "Roll back", "Reject rollback")
    return Deed(f"publish {whose} policy {publication.policy_version}", "Publish policy", "Reject policy")


def lines_changed(publication: Publication) -> str:
    signs = [line[0] for line in publication.changes]
    return f"{counted(signs.count('+'), 'line')} added, {signs.count('-'):,} removed"


def backtest_in_words(effect: Effect | None) -> str:
    if effect is None:
        return "There is no backtest, since the policy in force could not be read."
    if not effect.actions:
        return "There are no past actions to try it on."
    tried = f"Of the latest {counted(effect.actions, 'action')}"
    if not effect.changed:
        return f"{tried}, none would get another level."
    listed = f" The first {len(effect.verdicts)} follow." if len(effect.verdicts) < effect.changed else ""
    stricter = effect.changed - effect.milder
    return f"{tried}, {effect.milder:,} would get a milder level, and {stricter:,} a stricter.{listed}"
