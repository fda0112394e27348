"""The reference of requests, from their structs and the methods that serve them."""

import functools
import importlib
import inspect
import pkgutil
import re
import types
import typing
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from fluxres import messages, modules
from fluxres.broker import builtins
from fluxres.broker.handlers import Method
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.wire.typed import Rpc, response_type
from scripts.reference.markup import prose, table

_INTRO = """# RPCs

Send these with [the Python clients](../use/api.md), or with any client of
[Flux's protocol](../../rfc/wire.md). Payloads are JSON. A key with a `?` may be left out. Only the
instance's owner may send a request, unless it is marked for guests."""

_NAMES = {int: "integer", float: "number", str: "string", bool: "boolean", bytes: "bytes"}
_NAMES |= {IdSet: "idset", Hostlist: "hostlist", Any: "any", type(None): "null"}
_COMMENTED_FIELD = re.compile(r"^    (\w+): [^#\n]*  # (.*)$", re.MULTILINE)


def _classes_in(package: types.ModuleType) -> Iterator[type]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.endswith("__main__"):
            for _, kind in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
                if kind.__module__ == found.name:
                    yield kind


def requests() -> list[type[Rpc[Any]]]:
    found = (kind for kind in _classes_in(messages) if issubclass(kind, Rpc))
    return sorted(
        (kind for kind in found if "topic" in vars(kind)), key=lambda kind: kind.topic.split(".")
    )


def _marks() -> dict[object, set[str]]:
    """How each request is served."""
    marks: dict[object, set[str]] = {}
    for kind in [*_classes_in(builtins), *_classes_in(modules)]:
        for member in vars(kind).values():
            if isinstance(method := getattr(member, "method", None), Method):
                own = marks.setdefault(method.served, set())
                own |= {"stream"} if method.window_bytes else set()
                own |= {"guests"} if method.guests else set()
    return marks


class _Types:
    """Names types as JSON has them, and collects the structs that it has named."""

    def __init__(self) -> None:
        self.structs: dict[type, str] = {}

    def name(self, kind: Any) -> str:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin is typing.Annotated:
            return self.name(arguments[0])
        if origin is typing.Literal:
            return " or ".join(f"`{value}`" for value in arguments)
        if origin in (typing.Union, types.UnionType):
            kinds = [one for one in arguments if one not in (type(None), msgspec.UnsetType)]
            return " or ".join(map(self.name, kinds))
        if origin is dict:
            return "object" if arguments[1] is Any else f"object of {self.name(arguments[1])}"
        if origin is list:
            return f"array of {self.name(arguments[0])}"
        if origin is tuple:
            return f"array ({', '.join('...' if a is ... else self.name(a) for a in arguments)})"
        if inspect.isclass(kind) and issubclass(kind, msgspec.Struct):
            title = f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"
            self.structs.setdefault(kind, title)
            return f"[{kind.__name__}](#{title.replace('.', '').lower()})"
        return _NAMES.get(kind) or getattr(kind, "__name__", "any")

    def fields(self, kind: type[msgspec.Struct]) -> list[str]:
        """A table of the struct's keys, if it has any."""
        comments = _comments(kind)
        rows = [
            (
                f"`{field.encode_name}{'' if field.required else '?'}`",
                self.name(field.type),
                prose(comments.get(field.name, "")),
            )
            for field in msgspec.structs.fields(kind)
        ]
        return [table(["key", "type", "meaning"], rows)] if rows else []


@functools.cache
def _comments(kind: type) -> dict[str, str]:
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("fluxres.")]
    return dict(pair for base in ours for pair in _COMMENTED_FIELD.findall(inspect.getsource(base)))


def _doc(kind: type) -> list[str]:
    return [prose(inspect.cleandoc(kind.__doc__))] if kind.__doc__ else []


def markdown() -> str:
    parts, marks, kinds = [_INTRO], _marks(), _Types()
    for service, group in groupby(requests(), lambda kind: kind.topic.partition(".")[0]):
        parts.append(f"## {service}")
        for kind in group:
            response, own = response_type(kind), marks.get(kind, set())
            facts = "A stream of" if "stream" in own else "Response:"
            facts += " none." if response is type(None) else f" {kinds.name(response)}."
            facts += " For guests too." * ("guests" in own)
            parts += [f"### `{kind.topic}`", *_doc(kind), *kinds.fields(kind), facts]
    objects: dict[str, list[str]] = {}
    while new := [(kind, title) for kind, title in kinds.structs.items() if title not in objects]:
        for kind, title in new:
            is_array = kind.__struct_config__.array_like
            note = ["It is sent as an array of these values."] * is_array
            objects[title] = [f"### {title}", *_doc(kind), *note, *kinds.fields(kind)]
    parts += ["## Objects", *(part for title in sorted(objects) for part in objects[title])]
    return "\n\n".join(parts) + "\n"
