"""The ways a call to the workspace fails. Their messages hold no token and no result link."""

import re

from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error

_TOO_LARGE = re.compile(r"inline|too much data|byte limit|result size", re.IGNORECASE)
_ERROR_CLASS = re.compile(r"(?:\[|ErrorClass=)([A-Z][A-Z0-9_]+(?:\.[A-Z0-9_]+)*)")


class CredentialsError(ReconcilerError):
    """No UnityError, since nothing that reads can go on without them."""

    def __init__(self, host: str, why: object) -> None:
        advice = "Check that they have not expired, and are for this workspace. Then run the command again."
        super().__init__(error(codes.NO_CREDENTIALS, f"{host} refused the credentials: {why}.", advice))


def error_class(message: str) -> str | None:
    found = _ERROR_CLASS.search(message)
    return found[1] if found else None


class UnityError(Exception):
    """The workspace answered, and did not do what was asked."""


class NotFoundError(UnityError):
    pass


class ConflictError(UnityError):
    """Someone else made or changed it first."""


class DeniedError(UnityError):
    pass


class StatementError(UnityError):
    """The statement ran and failed."""

    @property
    def may_be_too_large(self) -> bool:
        """The service's words for it are not known, so any error without a class counts."""
        return _TOO_LARGE.search(str(self)) is not None or error_class(str(self)) is None


class NoWarehouseError(UnityError):
    """The warehouse does not exist or may not be used, so no statement can run."""


class UnavailableError(UnityError):
    """No usable answer came, so a write may or may not have happened."""


class ServerError(UnavailableError):
    """A 5xx that the SDK does not retry. A read may simply be tried again."""


class UnreachableError(UnavailableError):
    """Not even an error came back."""
