"""The tags that tell the jobs of one `submit --cc` or one sweep apart, as in flux-bulksubmit(1).

They are {cc}, {seq}, {seq1}, and for a sweep's inputs {} and {0}, {1} and so on. An input's tag may
name a method, as in {./}. Any may end in a format spec, as in {cc:03d}.
"""

import argparse
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from fluxres.cli.arguments import Args, UsageError
from fluxres.model.errors import quote
from fluxres.model.templates import with_array_id

Method = Callable[[str], object]

PATH_METHODS: dict[str, Method] = {
    "%": lambda path: os.path.splitext(path)[0],
    "/": os.path.basename,
    "//": os.path.dirname,
    "/%": lambda path: os.path.basename(os.path.splitext(path)[0]),
}

# The first branch passes over a tag of the job's shell, such as {{id}}.
_TAG = re.compile(
    r"\{\{[^{}]*\}\}|\{(?P<name>cc|seq1?|[0-9]*)(?:\.(?P<method>[\w%/]+))?"
    r"(?::(?P<spec>[^{}]{0,2}?[0-9]{0,3}(?:\.[0-9]{1,3})?[a-zA-Z]?))?\}"
)
# Where the instance replaces a plain {cc} or {} itself, so that one request can make all the jobs.
_FILLED_BY_INSTANCE = ("command", "output", "error", "input", "job_name")


def _texts(args: Args) -> Iterator[tuple[str, str]]:
    for name, value in vars(args).items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                yield name, text


def instance_can_fill(args: Args, *, sweep: bool) -> bool:
    return all(
        name in _FILLED_BY_INSTANCE and tag[0] in ("{cc}", "{}")
        for name, text in _texts(args)
        for tag in _TAG.finditer(text)
        if tag["name"] == "cc" or (sweep and tag["name"] is not None)
    )


def in_array(args: Args, array_id: int) -> Args:
    """For a later request of one command. The instance knows only each request's first job."""
    filled = argparse.Namespace(**vars(args), array_id=array_id)
    filled.command = [with_array_id(word, array_id, is_path=False) for word in args.command]
    for name in ("output", "error", "input"):
        if path := getattr(args, name):
            setattr(filled, name, with_array_id(path, array_id, is_path=True))
    return filled


class Tags:
    """The values for one job. A tag that has none stays as it is."""

    def __init__(
        self,
        numbers: Mapping[str, int],
        inputs: Sequence[str] = (),
        methods: Mapping[str, Method] = PATH_METHODS,
    ) -> None:
        self._numbers, self._inputs, self._methods = numbers, inputs, methods

    def fill(self, args: Args) -> Args:
        filled = argparse.Namespace(**vars(args))
        for name in {name for name, text in _texts(args) if "{" in text}:
            if isinstance(value := getattr(args, name), list):
                setattr(filled, name, [word for text in value for word in self._words(text)])
            else:
                setattr(filled, name, " ".join(self._words(value)))
        return filled

    def _words(self, text: str) -> list[str]:
        """A method that returns a list makes a word of each item."""
        unnumbered = itertools.count()
        return _TAG.sub(lambda tag: self._value(tag, unnumbered), text).split("\0")

    def _value(self, tag: re.Match[str], unnumbered: Iterator[int]) -> str:
        name, value = tag["name"], object()
        if name in self._numbers and not tag["method"]:
            value = self._numbers[name]
        elif self._inputs and name is not None and (not name or name.isdecimal()):
            index = int(name) if name else min(next(unnumbered), len(self._inputs) - 1)
            if index >= len(self._inputs):
                raise UsageError(
                    f"no {tag[0]}: the lists of inputs are 0 to {len(self._inputs) - 1}"
                )
            value = self._applied(tag["method"], self._inputs[index])
        else:
            return tag[0]
        try:
            items = value if isinstance(value, list) else [value]
            return "\0".join(format(item, tag["spec"] or "") for item in items)
        except (ValueError, TypeError) as error:
            raise UsageError(f"{quote(tag[0])} does not fit {quote(value)}: {error}") from None

    def _applied(self, method: str | None, text: str) -> object:
        if method is None:
            return text
        if method not in self._methods:
            raise UsageError(f"no method {quote(method)}: use one of {' '.join(self._methods)}")
        return self._methods[method](text)
