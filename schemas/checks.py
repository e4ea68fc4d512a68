"""What the console asks the executor on `undo-checks`, since only the executor can read a target."""

from msgspec import Struct

from signoff.schemas.envelope import JsonText


class UndoCheck(Struct):
    """Would this undo pass its recheck now? Nothing is written. The reply has a refusal if it would not."""

    id: str
    attempt: int
    agent: str
    connector: str
    proposal: JsonText
    inverse: JsonText
    expires_at: int  # nobody waits for the answer after this
    request: str = ""
