"""One request that changes the catalog. The runner orders, journals and verifies it without knowing its form."""

import threading
from dataclasses import dataclass
from typing import Protocol


class Transport(Protocol):
    """The ways to send something to a workspace."""

    def run_statement(self, statement: str, stop: threading.Event) -> None: ...


class Write(Protocol):
    @property
    def text(self) -> str:
        """What the journal, the evidence and `render` show of it."""

    def send(self, transport: Transport, stop: threading.Event) -> None:
        """It must be safe to send twice. After `stop` is set, it is not sent again."""


@dataclass(frozen=True, slots=True)
class Statement:
    text: str

    def send(self, transport: Transport, stop: threading.Event) -> None:
        transport.run_statement(self.text, stop)
