import pytest


@pytest.fixture(scope="session")
def policy():
    return """
    rules:
      - {id: notes, action: [note.add, mail.get], level: L1}
      - {id: edits, action: [record.update, email.draft], level: L2, reason: It changes a record.}
      - {id: payments, action: payment.send, level: L3}
      - {id: wires, action: wire.send, level: forbidden}
    checklists:
      - {action: email.draft, ask: Is it polite?}
    """
