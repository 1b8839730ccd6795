"""Runs many calls at once, and stops trying when the workspace has stopped answering."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from reconciler.unity.errors import UnavailableError, UnityError

K = TypeVar("K")
V = TypeVar("V")

# A warehouse cluster runs about ten statements at once, and REST reads were seen throttled past twenty.
WORKERS = 10


def each(call: Callable[[K], V], items: Iterable[K]) -> dict[K, V | UnityError]:
    """Each item's result or error. Once a whole round of calls has run out of retries, the rest are not tried."""
    lock = threading.Lock()
    failures_in_a_row: list[UnavailableError] = []

    def attempt(item: K) -> V | UnityError:
        with lock:
            if len(failures_in_a_row) >= WORKERS:
                return failures_in_a_row[-1]
        try:
            result = call(item)
        except UnityError as problem:
            if isinstance(problem, UnavailableError):
                with lock:
                    failures_in_a_row.append(problem)
            return problem
        with lock:
            failures_in_a_row.clear()
        return result

    keys = list(items)
    pool = ThreadPoolExecutor(WORKERS)
    try:
        return dict(zip(keys, pool.map(attempt, keys), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, running calls end when the workspace is closed
