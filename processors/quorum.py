"""Seats and people: each seat needs a role, and each person takes one seat."""

from collections.abc import Mapping, Sequence


def seat_everyone(seats: Sequence[str], roles: Mapping[str, Sequence[str]]) -> dict[str, str] | None:
    """The role in which each person sits, or None if they cannot all sit at once."""
    taken: dict[int, str] = {}

    def sit(person: str, tried: set[int]) -> bool:
        for seat, role in enumerate(seats):
            if role in roles[person] and seat not in tried:
                tried.add(seat)
                if seat not in taken or sit(taken[seat], tried):
                    taken[seat] = person
                    return True
        return False

    if all(sit(person, set()) for person in roles):
        return {person: seats[seat] for seat, person in taken.items()}
    return None
