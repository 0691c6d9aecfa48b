"""Bounds the uploads in hand, by number and by size, and shares that room between senders."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from cxr_triage.errors import CxrTriageError


class UploadRoom:
    """Uploads that do not fit wait unread, in order of arrival.

    One actor's bodies arrive into at most half of the room, and its others wait in a line of
    their own. So a sender whose link is slow or has failed keeps nobody else waiting.
    """

    def __init__(self, slots: int, max_waiting: int, *, slot_bytes: int = 1) -> None:
        self._slot_bytes = slot_bytes
        self._half = slots * slot_bytes // 2
        self._max_waiting = max_waiting
        self._whole = _Budget(slots * slot_bytes, max_waiting)
        self._shares: WeakValueDictionary[str, _Budget] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, actor: str, size: int = 0) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Await what this gives once the body has arrived, so that the actor's next can start."""
        size = min(max(size, self._slot_bytes), self._half)  # No file is too large to fit.
        share = self._shares.setdefault(actor, _Budget(self._half, self._max_waiting))
        async with AsyncExitStack() as arriving:
            await arriving.enter_async_context(share.hold(size))
            async with self._whole.hold(size):
                yield arriving.aclose


class _Budget:
    def __init__(self, total: int, max_waiting: int) -> None:
        self._free = total
        self._waiting, self._max_waiting = 0, max_waiting
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, size: int) -> AsyncIterator[None]:
        if self._waiting or self._free < size:
            await self._wait_for(size)
        self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._freed.set()

    async def _wait_for(self, size: int) -> None:
        if self._waiting >= self._max_waiting:
            message = "Too many uploads are waiting. Send this one again in a few seconds."
            raise CxrTriageError("overloaded", message, status=503)
        self._waiting += 1
        try:
            async with self._queue:
                while self._free < size:
                    self._freed.clear()
                    await self._freed.wait()
        finally:
            self._waiting -= 1
