"""Keeps an exchanged OIDC token until it is about to expire. The SDK would fetch a new one for every call."""

import threading
import time
from collections.abc import Callable

from databricks.sdk.core import Config
from databricks.sdk.credentials_provider import CredentialsProvider, CredentialsStrategy, DefaultCredentials
from databricks.sdk.oauth import Token

_UNCACHED_BY_THE_SDK = ("github-oidc", "azure-devops-oidc")
_MARGIN_SECONDS = 120
_SECONDS_IF_NOT_SAID = 300


class ReusedCredentials(CredentialsStrategy):
    """The SDK's own chain, and its choice."""

    def __init__(self) -> None:
        self._chain = DefaultCredentials()

    def auth_type(self) -> str:
        return self._chain.auth_type()

    def __call__(self, cfg: Config) -> CredentialsProvider:
        provider = self._chain(cfg)
        exchange = getattr(provider, "oauth_token", None)
        return _Reused(exchange) if exchange and self.auth_type() in _UNCACHED_BY_THE_SDK else provider


class _Reused:
    def __init__(self, exchange: Callable[[], Token]) -> None:
        self._exchange = exchange
        self._lock = threading.Lock()
        self._header = ""
        self._good_until = 0.0

    def __call__(self) -> dict[str, str]:
        with self._lock:
            if time.time() >= self._good_until:
                self._renew()
            return {"Authorization": self._header}

    def _renew(self) -> None:
        try:
            token = self._exchange()
        except (OSError, ValueError):
            raise
        except Exception as problem:  # a bare one, when the CI system gives no token; ValueError reads as a refusal
            raise ValueError(str(problem)) from None
        life = token.expiry.timestamp() - time.time() if token.expiry else _SECONDS_IF_NOT_SAID
        self._header = f"{token.token_type} {token.access_token}"
        self._good_until = time.time() + max(life - _MARGIN_SECONDS, life / 2)
