from signoff.outcome import Outcome
from signoff.tool_decisions import told_by


def test_the_model_is_offered_the_alternative_only_once_the_action_is_refused():
    action = {"id": "act_1", "reason": "It cannot be unsent.", "safe_alternative": "Save a draft."}
    waiting = Outcome.from_json(action | {"status": "pending_approval", "waiting_for": "human"})
    assert "It cannot be unsent. It stays open" in str(told_by(waiting))
    assert "Instead: Save a draft." in str(told_by(Outcome.from_json(action | {"status": "rejected"})))
