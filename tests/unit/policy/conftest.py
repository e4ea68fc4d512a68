import json
from collections.abc import Callable
from typing import Any

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.verdict import Verdict


@pytest.fixture
def judge() -> Callable[..., Verdict]:
    """The verdict of a policy's text on a proposal, which has a target unless the test takes it away."""

    def judge(
        policy: str, type_: str = "act", *, undoable: bool = False, agent_listed: bool = True, **fields: Any
    ) -> Verdict:
        proposal = parse_proposal(json.dumps({"type": type_, "target": "thing-1"} | fields).encode())
        return load_policy(policy, "policy.yaml").classify(proposal, undoable=undoable, agent_listed=agent_listed)

    return judge
