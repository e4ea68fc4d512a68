"""What a proposal contains, and where it would send it."""

from signoff.processors.findings.credentials import MASK, mask_secrets
from signoff.processors.findings.destinations import Destination, KnownDestinations
from signoff.processors.findings.inspection import KINDS, Inspection, inspect, inspect_secrets, withheld

__all__ = [
    "KINDS",
    "MASK",
    "Destination",
    "Inspection",
    "KnownDestinations",
    "inspect",
    "inspect_secrets",
    "mask_secrets",
    "withheld",
]
