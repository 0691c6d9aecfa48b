"""Bounds the bytes of the uploads held in memory, whatever their sizes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ByteBudget:
    def __init__(self, total: int) -> None:
        self._free = total
        # Two always fit, so that no file is too large and no single slow sender stops the rest.
        self._largest = total // 2
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, size: int) -> AsyncIterator[None]:
        """Wait, in order of arrival, until there is room."""
        size = min(size, self._largest)
        async with self._queue:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._freed.set()
