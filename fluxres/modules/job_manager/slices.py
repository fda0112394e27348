"""Long work goes in slices, so that rank 0 goes on answering while it handles 100,000 jobs."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

JOBS_PER_SLICE = 128


async def slices(items: Iterable[T], size: int = JOBS_PER_SLICE) -> AsyncIterator[list[T]]:
    """The event loop gets a turn between two slices."""
    iterator = iter(items)
    piece = list(itertools.islice(iterator, size))
    while piece:
        yield piece
        if piece := list(itertools.islice(iterator, size)):
            await asyncio.sleep(0)
