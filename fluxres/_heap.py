"""Keeps the garbage collector away from what a process will hold until it ends."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For imports. Nothing is collected meanwhile, nor looked at later, not even at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
