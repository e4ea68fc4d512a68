"""What the gate remembers of a task, and what a grant covers."""

from msgspec import Struct


class Mark(Struct, frozen=True):
    """What a rule said of a task, and the first action that made it say so."""

    name: str
    action_id: str
    type: str
    at: int


class Earlier(Struct, frozen=True):
    """An action that the task has already taken."""

    id: str
    type: str
    status: str
    details: str  # JSON: its `target` and `args`, masked and bounded


class Memory(Struct, frozen=True):
    marks: tuple[Mark, ...] = ()
    earlier: tuple[Earlier, ...] = ()  # the oldest comes first
    is_partial: bool = False  # some earlier actions did not fit


class Like(Struct, frozen=True):
    """The like of an action: what a person may allow for the rest of its task."""

    key: str  # a hash of what must be equal: the agent, the task, the type and the destinations
    amounts: dict[str, float]  # by path; none may be larger
    words: str  # the same, for a person
    parts: tuple[str, ...] = ()  # the rules that hold it and the programs that it runs; none may be added


def covers(granted: Like, wanted: Like) -> bool:
    return (
        granted.key == wanted.key
        and set(granted.parts).issuperset(wanted.parts)
        and granted.amounts.keys() == wanted.amounts.keys()
        and all(amount <= granted.amounts[path] for path, amount in wanted.amounts.items())
    )
