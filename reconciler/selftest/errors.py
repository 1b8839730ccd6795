"""How a check ends early."""


class MismatchError(Exception):
    """`seen` names nothing. `detail` may."""

    def __init__(self, seen: str, detail: str) -> None:
        super().__init__(seen)
        self.detail = detail


class NotTriedError(Exception):
    """Its text says why, and names nothing."""
