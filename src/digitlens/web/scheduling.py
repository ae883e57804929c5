"""Running a request's CPU-bound work: bounded, fair between requests, and cancelled on disconnection."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import asynccontextmanager
from enum import Enum, auto
from functools import partial

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from digitlens.batch.tasks import configure_worker
from digitlens.images import PageImage
from digitlens.parallel.processes import ProcessExecutor
from digitlens.parallel.threads import count_usable_cores
from digitlens.review.image_encoding import encode_for_display

# An open document may hold its last decoded page in memory.
_OPEN_DOCUMENTS_PER_CORE = 4
# Threads share the GIL, so once this many crops have had to queue, worker processes are worth their start and memory.
QUEUED_CROPS_BEFORE_WORKERS = 50
_MAX_CROP_WORKERS = 8  # The event loop cannot keep more busy.


class Workload(Enum):
    """Each workload has its own queue and one thread per core, so short work never waits behind long work."""

    CROP = auto()
    DOCUMENT_PAGE = auto()
    DRAWING = auto()
    IMAGE = auto()


class Scheduler:
    """Its methods raise ClientDisconnect once the client of `request` disconnects. A call that has begun completes."""

    def __init__(self) -> None:
        self._thread_limiters = {workload: anyio.CapacityLimiter(count_usable_cores()) for workload in Workload}
        self._document_limiter = anyio.CapacityLimiter(_OPEN_DOCUMENTS_PER_CORE * count_usable_cores())
        self._crop_workers = ProcessExecutor(min(count_usable_cores(), _MAX_CROP_WORKERS), configure_worker)
        self._queued_crop_count = 0

    def close(self) -> None:
        self._crop_workers.close()

    async def read_crop(self, request: Request, read: Callable[[int], bytes]) -> bytes:
        """Return the result of the picklable `read`, which takes a thread count. Under load it runs in a process."""
        self._queued_crop_count += not self._thread_limiters[Workload.CROP].available_tokens
        if self._queued_crop_count < QUEUED_CROPS_BEFORE_WORKERS or self._crop_workers.worker_count == 1:
            return await self.run_call(request, Workload.CROP, partial(read, count_usable_cores()))
        async with _cancel_on_disconnect(request):
            return await self._crop_workers.submit(read, 1).await_result()

    async def run_call[Result](self, request: Request, workload: Workload, function: Callable[[], Result]) -> Result:
        async with _cancel_on_disconnect(request):
            return await anyio.to_thread.run_sync(function, limiter=self._thread_limiters[workload])

    async def run_page_steps(self, request: Request, steps: Generator[int]) -> None:
        """Exhaust `steps`, which yields between pages. Each step joins the queue anew, so documents take turns."""
        limiter = self._thread_limiters[Workload.DOCUMENT_PAGE]
        async with _cancel_on_disconnect(request), self._document_limiter:
            try:
                while await anyio.to_thread.run_sync(next, steps, None, limiter=limiter) is not None:
                    pass
            finally:
                with anyio.CancelScope(shield=True):  # On a thread, because closing a PDF waits for PDFium's lock.
                    await anyio.to_thread.run_sync(_close_unless_running, steps)

    async def build_image_response(self, request: Request, load_image: Callable[[], PageImage]) -> Response:
        content, media_type = await self.run_call(
            request, Workload.IMAGE, lambda: encode_for_display(load_image().pixels)
        )
        return Response(content, media_type=media_type)


def _close_unless_running(steps: Generator[int]) -> None:
    """At shutdown, a request is cancelled without waiting for its thread, which may still be in a step."""
    if inspect.getgeneratorstate(steps) != inspect.GEN_RUNNING:
        steps.close()


@asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block and raise ClientDisconnect when the client disconnects. The body must have been read."""

    async def watch_connection() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    with anyio.CancelScope() as scope:
        watcher = asyncio.create_task(watch_connection())  # A task group would wrap errors in an ExceptionGroup.
        try:
            yield
        finally:
            watcher.cancel()
    if scope.cancel_called:
        raise ClientDisconnect
