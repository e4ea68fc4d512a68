"""What `signoff prompt` prints."""

from signoff.schemas.proposal import parse_proposal
from support.processes import signoff


def test_the_step_in_the_planning_prompt_is_a_valid_proposal():
    [example] = [line for line in signoff("prompt", "--plan").stdout.splitlines() if line.startswith("{")]
    assert parse_proposal(example.encode()).type == "email.draft"
    assert '"Not run"' in signoff("prompt").stdout
