"""A module's port: calls its handlers, and owns encoding, replies, credit and cancellation."""

import asyncio
import errno
import re
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing

from fluxres.broker.context import Context
from fluxres.broker.handlers import Handler, Request, handlers_of, rpc
from fluxres.broker.module import Module
from fluxres.broker.router import Call, Port, Router, Signal, call_id, cost
from fluxres.model.errors import InputError, brief
from fluxres.wire import strict, typed
from fluxres.wire.errors import facts_of, with_facts
from fluxres.wire.message import NORESPONSE, STREAMING, Json, Message, json_payload

Reply = typed.Struct | Json | bytes | None

_NUMBER_IN_TOPIC = re.compile(r"\.[0-9]{1,19}\.")
_FAILED_STOP_S = 10.0  # A failed module's `stop` may wait for the very task that died.


class _Pending:
    """A request that is still being answered."""

    __slots__ = ("credit", "granted", "request", "task")
    task: "asyncio.Future[Reply]"

    def __init__(self, request: Request, credit: int) -> None:
        self.request, self.credit = request, credit
        self.granted: asyncio.Future[None] | None = None


class Dispatcher(Port):
    def __init__(self, module: Module, context: Context, router: Router) -> None:
        super().__init__(module.service or context.name)
        self.module, self._context, self._router = module, context, router
        self.failure = ""  # Why the module has failed, if it has.
        self.asked_at = context.clock.time()  # When its latest request came.
        self._pending: dict[str, _Pending] = {}
        self._stopping: asyncio.Task[None] | None = None
        handlers = handlers_of(module) + context.handlers
        self._handlers = {handler.method.topic(self.name): handler for handler in handlers}
        # A topic may have both an `rpc` and a `stream`. The request's streaming flag then chooses.
        self._by_flag = {
            (handler.method.topic(self.name), bool(handler.method.window_bytes)): handler
            for handler in handlers
        }
        self.services = {self.name, *(topic.partition(".")[0] for topic in self._handlers)}
        (ping,) = handlers_of(_Ping(context.rank))
        for service in self.services:
            self._handlers.setdefault(f"{service}.ping", ping)

    def register(self) -> None:
        """Begin to serve."""
        self._router.services |= dict.fromkeys(sorted(self.services), self)
        self._context.on_task_failure = self._fail

    def defers(self, topic: str) -> bool:
        return (
            self.module.defers_to_rank_0
            and self._context.rank != 0
            and topic.removesuffix(strict.SUFFIX) not in self._handlers
        )

    def send(self, message: Message) -> None:
        self.asked_at = self._context.clock.time()
        if message.topic.endswith(strict.SUFFIX):
            message = message._replace(topic=message.topic.removesuffix(strict.SUFFIX))
        try:
            handler = self._handler_for(request := Request(message))
            result = handler.call(request)
            if handler.method.window_bytes:
                pending = _Pending(request, handler.method.window_bytes)
                self._begin(pending, self._pump(pending, result))
            elif hasattr(result, "__await__"):
                self._begin(_Pending(request, 0), result)
            else:
                self._finish(message, result)
        except Exception as error:
            self._refuse(message, error)

    def _handler_for(self, request: Request) -> Handler:
        message, topic = request.message, request.message.topic
        if self.failure:
            raise self._failed()
        if topic not in self._handlers:  # Such as job-shell.12.stdin, for job-shell.*.stdin.
            topic = _NUMBER_IN_TOPIC.sub(".*.", topic)
        is_stream = bool(message.flags & STREAMING)
        if (handler := self._by_flag.get((topic, is_stream)) or self._handlers.get(topic)) is None:
            raise OSError(
                errno.ENOSYS,
                f"the {message.service} service has no method {brief(message.topic)}: "
                f"if this command is newer than rank {self._context.rank}, upgrade fluxres there",
            )
        method = handler.method
        if not (request.is_owner or method.guests):
            raise OSError(
                errno.EPERM, f"only the instance's owner may use {topic}: guests may only read"
            )
        if method.window_bytes and (
            not message.flags & STREAMING or call_id(message) not in self.answering
        ):
            raise OSError(errno.EPROTO, f"{topic} streams: set the request's streaming flag")
        return handler

    def _begin(self, pending: _Pending, work: Awaitable[Reply]) -> None:
        pending.task, id_ = asyncio.ensure_future(work), call_id(pending.request.message)
        if older := self._pending.get(id_):  # Only a faulty peer uses an id twice.
            older.task.cancel()
        self._pending[id_] = pending
        pending.task.add_done_callback(lambda _: self._conclude(pending))

    async def _pump(self, pending: _Pending, responses: AsyncGenerator[Reply, None]) -> None:
        """The next response is made only once there is credit for it, so a backlog can merge."""
        async with aclosing(responses):
            async for reply in responses:
                response = pending.request.message.reply(_encode(reply))
                pending.credit -= cost(response)
                self._router.respond(self, response)
                await asyncio.sleep(0)  # A long answer must not keep the loop from others.
                while pending.credit <= 0:
                    pending.granted = asyncio.get_running_loop().create_future()
                    await pending.granted
        raise OSError(errno.ENODATA, "")

    def _conclude(self, pending: _Pending) -> None:
        request = pending.request.message
        if self._pending.get(call_id(request)) is pending:
            del self._pending[call_id(request)]
        else:  # Its id has been taken over, so its answer must go nowhere.
            request = request._replace(routes=())
        try:
            self._finish(request, pending.task.result())
        except asyncio.CancelledError:
            errnum = errno.ENODATA if request.flags & STREAMING else errno.ECANCELED
            self._router.respond(self, request.refuse(errnum))
        except Exception as error:
            self._refuse(request, error)

    def _finish(self, request: Message, reply: Reply) -> None:
        if request.flags & NORESPONSE:
            return
        self._router.respond(self, request.reply(_encode(reply)))
        if request.flags & STREAMING:  # The caller took this for a stream, so end it as one.
            self._router.respond(self, request.refuse(errno.ENODATA))

    def _refuse(self, request: Message, error: Exception) -> None:
        if isinstance(error, InputError):
            errnum, text = errno.EINVAL, str(error)
        elif isinstance(error, OSError) and error.errno:
            errnum, text = error.errno, error.strerror or ""
        else:
            self._context.log.error("%s failed: %r", request.topic, error, exc_info=error)
            errnum, text = errno.EIO, f"{request.topic} hit a bug: see 'fluxres dmesg'"
        self._router.respond(self, request.refuse(errnum, text, facts_of(error)))

    def signal(self, call: Call, signal: Signal, amount: int) -> None:
        if (pending := self._pending.get(call.id)) is None:
            return
        if signal is not Signal.CREDIT:
            pending.request.has_hung_up = signal is Signal.ABANDON and bool(amount)
            pending.request.was_cut_off = signal is Signal.ABANDON and not amount
            pending.task.cancel()
            return
        pending.credit += amount
        if pending.granted and not pending.granted.done():
            pending.granted.set_result(None)

    def _fail(self, error: BaseException) -> None:
        """A vital task has died. Stop the module, but keep its services, to tell callers why."""
        if self._stopping:
            self._context.log.error("a task failed: %r", error, exc_info=error)
            return
        self.failure = brief(repr(error), 400)
        self._context.log.error("%s", self._failed().strerror, exc_info=error)
        for call in list(self.answering.values()):
            self._refuse(call.header, self._failed())
        self._stopping = asyncio.create_task(self._stop(shutting_down=False))

    def _failed(self) -> OSError:
        """It is ENOSYS, as after an unload, so that readers reopen their streams at the reload."""
        name, rank = self._context.name, self._context.rank
        mend = f"Run 'fluxres module reload --rank {rank} {name}'"
        text = f"module {name} failed: {self.failure}. {mend}"
        return with_facts(OSError(errno.ENOSYS, text), failed_module=name, rank=rank)

    async def close(self, *, shutting_down: bool) -> None:
        """Unload the module. Streams end cleanly at a shutdown, and otherwise with ENOSYS."""
        for service in self.services:
            self._router.services.pop(service, None)
        if self._stopping is None:
            self._stopping = asyncio.create_task(self._stop(shutting_down=shutting_down))
        await self._stopping

    async def _stop(self, *, shutting_down: bool) -> None:
        why = "the instance is shutting down" if shutting_down else f"{self.name} was unloaded"
        self._context.tree.stop_watching()
        try:
            async with asyncio.timeout(_FAILED_STOP_S if self.failure else None):
                await self.module.stop()
            await asyncio.sleep(0)  # Send the replies that stopping made ready.
        except Exception as error:
            self._context.log.error("%s failed to stop: %r", self.name, error, exc_info=error)
        for call in list(self.answering.values()):
            ends_cleanly = shutting_down and call.header.flags & STREAMING
            ending = (errno.ENODATA, "") if ends_cleanly else (errno.ENOSYS, why)
            self._router.respond(self, call.header.refuse(*ending))
        for task in (tasks := [pending.task for pending in self._pending.values()]):
            task.cancel()
        await self._context.cancel_tasks()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._router.drop(self._context.client, errno.ENOSYS, why)


class _Ping:
    """Every service answers SERVICE.ping, with the request's own keys and the way that it took."""

    def __init__(self, rank: int) -> None:
        self._rank = rank

    @rpc("ping", guests=True)
    def ping(self, request: Request) -> bytes | None:
        message = request.message
        route = "!".join((message.routes or ())[2:])
        sender = {"userid": message.userid, "rolemask": message.rolemask}
        try:
            return json_payload(request.payload | sender | {"route": route, "rank": self._rank})
        except (ValueError, RecursionError) as error:
            raise OSError(errno.EPROTO, f"{message.topic}: cannot echo it: {error}") from None


def _encode(reply: Reply) -> bytes | None:
    if isinstance(reply, bytes):
        return reply
    return typed.encode(reply) if isinstance(reply, typed.Struct) else json_payload(reply)
