"""When a temporary grant ends."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time


@dataclass(frozen=True, slots=True, order=True)
class Expiry:
    last_moment: datetime  # in UTC
    is_day: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> "Expiry":
        """A day, which ends in UTC, or a time with an offset. Raises ValueError for anything else."""
        if len(text) <= len("2027-03-31"):
            return cls(datetime.combine(date.fromisoformat(text), time.max, UTC), is_day=True)
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo is None or not date.min.year < moment.year < date.max.year:
            raise ValueError(text)
        return cls(moment.astimezone(UTC).replace(microsecond=0))

    def __str__(self) -> str:
        return str(self.last_moment.date()) if self.is_day else self.last_moment.isoformat().replace("+00:00", "Z")

    def has_passed(self, now: datetime) -> bool:
        return self.last_moment < now


ENDLESS, LONG_AGO = Expiry.parse(str(date.max)), Expiry.parse(str(date.min))
