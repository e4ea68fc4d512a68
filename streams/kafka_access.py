"""The settings under `kafka` that say how to get in."""

from pydantic import BaseModel


class KafkaAccess(BaseModel):
    pass
