"""Keeps the garbage collector from walking the millions of objects of a large project, none of which is garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 500


@contextmanager
def long_lived(bundles: int) -> Iterator[None]:
    """What the block makes goes straight to the oldest generation. A program that tunes the collector is left alone."""
    if bundles < _MANY or not gc.isenabled() or gc.get_freeze_count():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
