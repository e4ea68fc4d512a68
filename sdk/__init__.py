"""An approval gate for AI agents. This is the agent's side: it loads no Kafka, Faust or RocksDB."""

from signoff.client import AsyncClient, Client
from signoff.decorator import gated
from signoff.errors import Conflict, NotExecuted, OverQuota, Refused, SignoffError, Unavailable
from signoff.outcome import Outcome, derive_key

__all__ = [
    "AsyncClient",
    "Client",
    "Conflict",
    "NotExecuted",
    "Outcome",
    "OverQuota",
    "Refused",
    "SignoffError",
    "Unavailable",
    "derive_key",
    "gated",
]
