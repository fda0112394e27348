"""Marks the methods that serve requests, and finds them again on a module or one of its parts."""

import errno
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fluxres.broker.router import STREAM_WINDOW_BYTES
from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.wire import typed
from fluxres.wire.message import ROLE_OWNER, Json, Message

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_REQUIRED: Any = object()


class Request:
    """A request as it arrived: who sent it, and its untyped payload."""

    def __init__(self, message: Message) -> None:
        self.message, self.userid = message, message.userid
        self.has_hung_up = False  # Set before the cancellation, if its client closed the socket.
        self.was_cut_off = False  # The same, if a broker on the way to its client was lost.
        self._payload: Json | None = None

    @property
    def is_owner(self) -> bool:
        return bool(self.message.rolemask & ROLE_OWNER)

    @property
    def sender(self) -> str:
        """The client or module that sent it, by a name that no other has in this instance."""
        return (self.message.routes or ("",))[0]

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


class Method(NamedTuple):
    """What `rpc` or `stream` says about a function."""

    served: str | type[typed.Rpc[Any]]  # A method's name, a whole topic, or the requests' struct.
    guests: bool
    window_bytes: int  # How far a stream may run ahead of its reader. 0 if this is no stream.
    wants_request: bool  # Whether a typed handler has the second parameter.

    def topic(self, service: str) -> str:
        if not isinstance(self.served, str):
            return self.served.topic
        return self.served if "." in self.served else f"{service}.{self.served}"


class Handler(NamedTuple):
    method: Method
    function: Callable[..., Any]

    def call(self, request: Request) -> Any:
        if isinstance(kind := self.method.served, str):
            return self.function(request)
        decoded = typed.decode(request.message, kind)
        if self.method.wants_request:
            return self.function(decoded, request)
        return self.function(decoded)


def rpc(served: str | type[typed.Rpc[Any]], *, guests: bool = False) -> Callable[[F], F]:
    """Serve requests with a method, plain or async. Without `guests`, only the owner may call it.

    `@rpc(Drain)` serves that struct's topic. The method gets the decoded struct, and also the
    `Request` if it has a second parameter. `@rpc("now")` serves SERVICE.now with a method that
    gets the `Request` alone. Both return a struct, a dict, bytes, or None for no payload.
    """
    return functools.partial(_mark, served, guests, 0)


def stream(
    served: str | type[typed.Rpc[Any]], *, guests: bool = False, lockstep: bool = False
) -> Callable[[F], F]:
    """`rpc` for an async generator, which is resumed only as its reader keeps up.

    With `lockstep` it is not resumed until the module that reads it asks for the next response.
    """
    return functools.partial(_mark, served, guests, 1 if lockstep else STREAM_WINDOW_BYTES)


def _mark(served: str | type[typed.Rpc[Any]], guests: bool, window_bytes: int, function: F) -> F:
    wants_request = inspect.unwrap(function).__code__.co_argcount > 2  # The first is `self`.
    vars(function)["method"] = Method(served, guests, window_bytes, wants_request)
    return function


def handlers_of(part: object) -> list[Handler]:
    kind: type = type(part)
    return [Handler(method, getattr(part, name)) for method, name in _methods_of(kind)]


@functools.cache
def _methods_of(kind: type) -> list[tuple[Method, str]]:
    """Each marked method with its attribute's name. Those of a subclass come after its bases'."""
    return [
        (member.method, name)
        for owner in reversed(kind.__mro__)
        for name, member in vars(owner).items()
        if isinstance(getattr(member, "method", None), Method)
    ]
