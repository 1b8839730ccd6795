"""One successful change, as the audit log has it."""

from typing import NamedTuple


class Event(NamedTuple):
    time: str
    principal: str
    action: str
    securable: str
    securable_type: str  # empty where the log does not say
    part: str  # a column or a policy's name
    details: str  # JSON, as far as is known
