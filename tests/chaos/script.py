"""What the driver means to do with each action. All of it follows from the seed."""

import hashlib
import random
from enum import Enum

import msgspec

AGENT = "sales-agent"
TARGETS = ("honours_keys", "ignores_keys")
POLICY = """
rules:
  - {id: routine, action: "*.routine", level: L1}
  - {id: weighty, action: "*.weighty", level: L3}
  - {id: banned, action: "*.banned", level: forbidden}
"""


class Story(Enum):
    """Its share in a hundred, the kind of action, and the status that it should end in."""

    ROUTINE = 85, "routine", "executed"
    SENT_TWICE = 2, "routine", "executed"
    UNDONE = 3, "routine", "executed"
    APPROVED = 5, "weighty", "executed"
    REJECTED = 2, "weighty", "rejected"
    REVISED_AND_APPROVED = 1, "weighty", "executed"
    REVISED_AND_REJECTED = 1, "weighty", "rejected"
    BANNED = 1, "banned", "blocked"

    def __init__(self, share, kind, ending):
        self.share, self.kind, self.ending = share, kind, ending


def stories(seed):
    draw, hundred = random.Random(seed).choice, [story for story in Story for _ in range(story.share)]
    while True:
        yield draw(hundred)


def target_of(number):
    return TARGETS[number % 2]


def content(number, story, revision=1):
    """The fields that the digest covers."""
    fields = {
        "type": f"{target_of(number)}.{story.kind}",
        "agent": AGENT,
        "target": {"system": "crm", "object": "deal", "id": f"d{number}"},
        "args": {"number": number, "revision": revision},
        "diff": {"stage": {"from": "open", "to": "won"}},
    }
    return fields if revision == 1 else fields | {"revises": digest(number, story, revision - 1)}


def digest(number, story, revision):
    return hashlib.sha256(msgspec.json.encode(content(number, story, revision), order="sorted")).hexdigest()


def call_for(number, story, revision, undo):
    """What the target should be sent."""
    fields = content(number, story, revision)
    diff = {"stage": {"from": "won", "to": "open"}} if undo else fields["diff"]
    return fields["type"], fields["target"], fields["args"], diff
