"""The workspace or sandbox that a run is aimed at. The caller of the engine says how to reach it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from reconciler.model.contract import Environment
from reconciler.model.plan import Connection, Target

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace


@dataclass(frozen=True, slots=True)
class OpenTarget:
    workspace: "Workspace"
    target: Target
    connection: Connection
    settle_seconds: int


Connect = Callable[[Environment], AbstractContextManager[OpenTarget]]
# Sets the event when the user asks the run to stop.
Interruptible = Callable[[threading.Event], AbstractContextManager[None]]


@contextmanager
def when_needed(connect: Connect, environment: Environment) -> Iterator[Callable[[], OpenTarget]]:
    """Connects on the first call, so that what git alone can refuse costs no connection."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(connect(environment)))
