"""The ways a call to the workspace fails. Their messages hold no token and no result link."""

import re

_TOO_LARGE = re.compile(r"inline|too much data|byte limit|result size", re.IGNORECASE)


class UnityError(Exception):
    """The workspace answered, and did not do what was asked."""


class NotFoundError(UnityError):
    pass


class DeniedError(UnityError):
    pass


class StatementError(UnityError):
    """The statement ran and failed."""

    @property
    def too_large(self) -> bool:
        return _TOO_LARGE.search(str(self)) is not None


class NoWarehouseError(UnityError):
    """The warehouse does not exist or may not be used, so no statement can run."""


class UnavailableError(UnityError):
    """No usable answer came, so a write may or may not have happened."""


class ServerError(UnavailableError):
    """A 5xx that the SDK does not retry. A read may simply be tried again."""


class UnreachableError(UnavailableError):
    """Not even an error came back."""
