"""A module's port: calls its handlers, and owns encoding, replies, credit and cancellation."""

import asyncio
import errno
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from fluxres.broker.module import Method, Module, Request
from fluxres.broker.router import Call, Port, Router, Signal, call_id, cost
from fluxres.model.errors import InputError, brief
from fluxres.wire.message import ROLE_OWNER, STREAMING, Json, Message, json_payload

Reply = Json | bytes | None


class _Job:
    """A request that is still being answered."""

    __slots__ = ("credit", "granted", "request", "task")
    task: "asyncio.Future[Reply]"

    def __init__(self, request: Request, credit: int) -> None:
        self.request, self.credit = request, credit
        self.granted: asyncio.Future[None] | None = None


class Dispatcher(Port):
    def __init__(self, module: Module, router: Router) -> None:
        super().__init__(module.service)
        self.module, self._router = module, router
        self._jobs: dict[str, _Job] = {}

    def defers(self, topic: str) -> bool:
        module = self.module
        return (
            module.defers_to_rank_0
            and module.rank != 0
            and topic.partition(".")[2] not in module.methods
        )

    def send(self, message: Message) -> None:
        try:
            method, handler = self._handler_for(message)
            result = handler(request := Request(message))
            if method.streams:
                job = _Job(request, method.window_bytes)
                self._begin(job, self._pump(job, result))
            elif hasattr(result, "__await__"):
                self._begin(_Job(request, 0), result)
            else:
                self._finish(message, result)
        except Exception as error:
            self._refuse(message, error)

    def _handler_for(self, request: Message) -> tuple[Method, Callable[[Request], Any]]:
        if (name := request.topic.partition(".")[2]) not in self.module.methods:
            raise OSError(
                errno.ENOSYS, f"the {self.name} service has no method {brief(request.topic)}"
            )
        method, attribute = self.module.methods[name]
        if not request.rolemask & ROLE_OWNER and method.name not in (
            "ping",
            *self.module.open_to_guests,
        ):
            raise OSError(
                errno.EPERM,
                f"only the instance's owner may use {request.topic}: guests may only read",
            )
        if method.streams and (
            not request.flags & STREAMING or call_id(request) not in self.answering
        ):
            raise OSError(
                errno.EPROTO, f"{request.topic} streams: set the request's streaming flag"
            )
        return method, getattr(self.module, attribute)

    def _begin(self, job: _Job, work: Awaitable[Reply]) -> None:
        job.task = asyncio.ensure_future(work)
        if older := self._jobs.get(id_ := call_id(job.request.message)):  # Only from a faulty peer.
            older.task.cancel()
        self._jobs[id_] = job
        job.task.add_done_callback(lambda _: self._conclude(job))

    async def _pump(self, job: _Job, responses: AsyncGenerator[Reply, None]) -> None:
        """The next response is made only once there is credit for it, so a backlog can merge."""
        async with aclosing(responses):
            async for reply in responses:
                response = job.request.message.reply(_encode(reply))
                job.credit -= cost(response)
                self._router.respond(self, response)
                await asyncio.sleep(0)  # A long answer must not keep the loop from others.
                while job.credit <= 0:
                    job.granted = asyncio.get_running_loop().create_future()
                    await job.granted
        raise OSError(errno.ENODATA, "")

    def _conclude(self, job: _Job) -> None:
        request = job.request.message
        if self._jobs.get(call_id(request)) is job:
            del self._jobs[call_id(request)]
        else:  # Its id has been taken over, so its answer must go nowhere.
            request = request._replace(routes=())
        try:
            self._finish(request, job.task.result())
        except asyncio.CancelledError:
            errnum = errno.ENODATA if request.flags & STREAMING else errno.ECANCELED
            self._router.respond(self, request.refuse(errnum))
        except Exception as error:
            self._refuse(request, error)

    def _finish(self, request: Message, reply: Reply) -> None:
        self._router.respond(self, request.reply(_encode(reply)))
        if request.flags & STREAMING:  # The caller took this for a stream, so end it as one.
            self._router.respond(self, request.refuse(errno.ENODATA))

    def _refuse(self, request: Message, error: Exception) -> None:
        if isinstance(error, InputError):
            errnum, text = errno.EINVAL, str(error)
        elif isinstance(error, OSError) and error.errno:
            errnum, text = error.errno, error.strerror or ""
        else:
            self.module.log.error("%s failed: %r", request.topic, error, exc_info=error)
            errnum, text = errno.EIO, f"{request.topic} hit a bug: see 'fluxres dmesg'"
        self._router.respond(self, request.refuse(errnum, text))

    def signal(self, call: Call, signal: Signal, amount: int) -> None:
        if (job := self._jobs.get(call.id)) is None:
            return
        if signal is not Signal.CREDIT:
            job.request.has_hung_up = signal is Signal.ABANDON and bool(amount)
            job.task.cancel()
            return
        job.credit += amount
        if job.granted and not job.granted.done():
            job.granted.set_result(None)

    async def close(self, *, shutting_down: bool) -> None:
        """Stop the module. Streams end cleanly at a shutdown, and with ENOSYS at an unload."""
        why = "the instance is shutting down" if shutting_down else f"{self.name} was unloaded"
        self._router.services.pop(self.name, None)
        try:
            await self.module.stop()
            await asyncio.sleep(0)  # Send the replies that stopping made ready.
        finally:
            for call in list(self.answering.values()):
                if shutting_down and call.header.flags & STREAMING:
                    self._router.respond(self, call.header.refuse(errno.ENODATA))
            self._router.drop(self, errno.ENOSYS, why)
            tasks = [*(job.task for job in self._jobs.values()), *self.module.tasks]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._router.drop(self.module.caller, errno.ENOSYS, why)


def _encode(reply: Reply) -> bytes | None:
    return reply if isinstance(reply, bytes) else json_payload(reply)
