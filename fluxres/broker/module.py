"""What a broker module is written against. docs/instances.md has an example."""

import asyncio
import errno
import logging
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from fluxres.broker.caller import Caller
from fluxres.broker.router import STREAM_WINDOW_BYTES
from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.wire.message import Json, Message, json_payload

if TYPE_CHECKING:
    from fluxres.broker.broker import Broker

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_REQUIRED: Any = object()


class Method(NamedTuple):
    name: str
    streams: bool
    window_bytes: int


def rpc(name: str) -> Callable[[F], F]:
    """Serve SERVICE.`name`. The handler, plain or async, returns a dict, or None for no payload."""
    return _mark(Method(name, False, 0))


def stream(name: str, *, lockstep: bool = False) -> Callable[[F], F]:
    """Serve SERVICE.`name` with an async generator, which is resumed only as its reader keeps up.

    With `lockstep` it is not resumed until the module that reads it asks for the next response.
    """
    return _mark(Method(name, True, 1 if lockstep else STREAM_WINDOW_BYTES))


def _mark(method: Method) -> Callable[[F], F]:
    def mark(handler: F) -> F:
        handler.__dict__["method"] = method
        return handler

    return mark


class Request:
    def __init__(self, message: Message) -> None:
        self.message, self.userid = message, message.userid
        self.has_hung_up = False  # Set before the cancellation, if its client closed the socket.
        self._payload: Json | None = None

    @property
    def payload(self) -> Json:
        if self._payload is None:
            self._payload = self.message.json()
        return self._payload

    def get(self, key: str, kind: type[T], default: T = _REQUIRED) -> T:
        """A key of the payload. If it is missing or of another type, the caller gets EPROTO."""
        if self.payload.get(key) is None and default is not _REQUIRED:
            return default
        try:
            field = Field(self.payload).get(key)
            value: Any = field.number() if kind is float else field.expect(kind)
        except InputError as error:
            raise OSError(errno.EPROTO, f"{self.message.topic}: {error}") from None
        return value  # type: ignore[no-any-return]


class Module:
    """A service on one broker. It runs on the broker's event loop, so it must never block.

    A handler refuses a request by raising OSError(errno, text), or InputError for EINVAL.
    """

    service = ""  # The first word of its topics, if that is not the module's name.
    open_to_guests: tuple[str, ...] = ()  # The methods that only read. `ping` always is.
    defers_to_rank_0 = False  # Whether requests that it has no handler for go on to rank 0.

    methods: ClassVar[dict[str, tuple[Method, str]]] = {}  # By name, with the handler's attribute.

    def __init_subclass__(cls) -> None:
        cls.methods = {
            member.method.name: (member.method, attribute)
            for owner in reversed(cls.__mro__)
            for attribute, member in vars(owner).items()
            if isinstance(getattr(member, "method", None), Method)
        }

    def __init__(self, name: str, broker: "Broker") -> None:
        self.name, self.broker, self.rank = name, broker, broker.rank
        self.service = self.service or name
        self.tasks: set[asyncio.Task[Any]] = set()

    @cached_property
    def log(self) -> logging.Logger:
        return logging.getLogger(self.name)

    @cached_property
    def caller(self) -> Caller:
        return Caller(self.broker.new_name(), self.broker.router)

    async def start(self) -> None:
        """Runs before the first request. If it raises, the module is not loaded."""

    async def stop(self) -> None:
        """Runs after the last request came. The module's tasks are cancelled afterwards."""

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run a task that ends with the module at the latest. If it fails, that is logged."""
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: "asyncio.Task[Any]") -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.log.error("a task failed: %r", error, exc_info=error)

    @rpc("ping")
    def _ping(self, request: Request) -> bytes | None:
        message = request.message
        route = "!".join((message.routes or ())[2:])
        sender = {"userid": message.userid, "rolemask": message.rolemask}
        try:
            return json_payload(request.payload | sender | {"route": route, "rank": self.rank})
        except (ValueError, RecursionError) as error:
            raise OSError(errno.EPROTO, f"{message.topic}: cannot echo it: {error}") from None
