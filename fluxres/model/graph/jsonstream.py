"""Reads large JSON through a sliding window.

The caller steps into objects and arrays, and takes the values in them whole. Runs of array items go
to msgspec, which on JGF is several times as fast as ijson but cannot stream. The standard library's
scanner reads all else and finds the faults, because it can say where a value ends.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NoReturn

from fluxres.model.errors import InputError
from fluxres.model.graph.limits import (
    MAX_DEPTH,
    MAX_FILE_BYTES,
    MAX_VALUE_BRACKETS,
    MAX_VALUE_CHARS,
)

Decode = Callable[[str], list[Any]]  # It raises ValueError for a text that it cannot take.

_READ_BYTES = 2**18
_BATCH_CHARS = 2**15
# A value or a fault that lies this close to the window's end may only be due to a token that the
# window cut in two.
_LONGEST_TOKEN = 64
_SPACE = re.compile(r"[ \t\r\n]*")
_END_OF_ITEM = re.compile(r"}(?=\s*,\s*{)")

TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit: flatten them"
TOO_LARGE = f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB: describe fewer nodes"
UNFINISHED: Any = object()


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


class JsonStream:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8-sig")().decode
        self._scan = json.JSONDecoder(parse_constant=_refuse_constant).raw_decode
        self._text, self._at, self._ended = "", 0, False
        self._bytes_read = self._chars_dropped = self._lines_dropped = self._line_start = 0
        self._no_batch_before = 0

    @property
    def offset(self) -> int:
        return self._chars_dropped + self._at

    def peek(self) -> str:
        """The next character that is not white space. It is empty at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        if (value := self.value_within(MAX_VALUE_CHARS)) is UNFINISHED:
            self.fail(
                f"this value is past the limit of {MAX_VALUE_CHARS} characters, or that of "
                f"{MAX_VALUE_BRACKETS} arrays and objects: shorten it"
            )
        return value

    def value_within(self, max_chars: int) -> Any:
        """Take the next value. If it is too large, take nothing and return UNFINISHED."""
        self.peek()
        while (scanned := self._scan_window()) is None:
            if self._exceeds(len(self._text) - _LONGEST_TOKEN, max_chars):
                return UNFINISHED
            self._read_more()
        value, end = scanned
        if self._exceeds(end, max_chars):
            return UNFINISHED
        self._at = end
        return value

    def keys(self) -> Iterator[str]:
        """Step through an object. The caller must take each key's value before the next key."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                self._fail_syntax("expected a key in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def batches(self, decode: Decode) -> Iterator[list[Any]]:
        """The items of an array, some at a time: as `decode` makes them, or else as plain JSON."""
        for _ in self._entries("[", "]"):
            yield self._batch(decode) or [self.value()]

    def has_more(self) -> bool:
        """Whether another document follows. Each file that `cat` joined may bring a BOM."""
        while self.peek() == "\ufeff":
            self._at += 1
        return bool(self.peek())

    def finish(self) -> None:
        if self.peek():
            self.fail("there is more after the JSON document: keep one document in a file")

    def fail(self, problem: str) -> NoReturn:
        lines, start = self._lines_before(self._at)
        raise InputError(f"line {lines + 1}, column {self.offset - start + 1}: {problem}") from None

    def _exceeds(self, end: int, max_chars: int) -> bool:
        brackets = self._text.count("[", self._at, end) + self._text.count("{", self._at, end)
        return end - self._at > max_chars or brackets > MAX_VALUE_BRACKETS

    def _batch(self, decode: Decode) -> list[Any]:
        """Decode many array items in one call of msgspec, by guessing where one of them ends.

        If the guess is wrong or the text has a fault, the result is empty. The caller then reads
        item by item for a while.
        """
        if self.offset < self._no_batch_before:
            return []
        self._no_batch_before = self.offset + _BATCH_CHARS
        if len(self._text) - self._at < 2 * _BATCH_CHARS:
            self._read_more()
        soonest = self._at + _BATCH_CHARS
        if not (cut := _END_OF_ITEM.search(self._text, soonest, soonest + _BATCH_CHARS)):
            return []
        try:
            items = decode(f"[{self._text[self._at : cut.end()]}]")
        except (ValueError, RecursionError):
            return []
        self._at = cut.end()
        return items

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            self._fail_syntax("expected " + " or ".join(f"'{c}'" for c in allowed))
        self._at += 1
        return found

    def _scan_window(self) -> tuple[Any, int] | None:
        """The next value and its end, or None if the window may have cut it short."""
        sure_until = len(self._text) - _LONGEST_TOKEN
        try:
            value, end = self._scan(self._text, self._at)
        except json.JSONDecodeError as error:
            in_string = error.msg.startswith("Unterminated string")
            if not self._ended and (in_string or error.pos > sure_until):
                return None
            self._at = len(self._text) if in_string else error.pos
            self._fail_syntax(error.msg.lower().removesuffix(" at"))
        except RecursionError:
            self.fail(TOO_DEEP)
        except ValueError:
            self.fail("this value holds NaN, Infinity or an endless number: write a plain number")
        return (value, end) if self._ended or end <= sure_until else None

    def _fail_syntax(self, problem: str) -> NoReturn:
        if not self.peek():
            self.fail("the file ends before its JSON does: it is cut short, so write it again")
        self.fail(f"this is not JSON ({problem}): correct the syntax")

    def _read_more(self) -> bool:
        if self._ended:
            return False
        self._lines_dropped, self._line_start = self._lines_before(self._at)
        self._chars_dropped += self._at
        self._text, self._at = self._text[self._at :], 0
        data = self._file.read(_READ_BYTES)
        self._ended = not data
        self._bytes_read += len(data)
        if self._bytes_read > MAX_FILE_BYTES:
            raise InputError(TOO_LARGE)
        try:
            self._text += self._decode(data, self._ended)
        except UnicodeDecodeError as error:
            self._text += error.object[: error.start].decode()
            self._at = len(self._text)
            self.fail("this is not UTF-8: save the file as UTF-8 text")
        return True

    def _lines_before(self, at: int) -> tuple[int, int]:
        """How many lines end before `at`, and the offset at which its own line starts."""
        start = self._text.rfind("\n", 0, at) + 1
        lines = self._lines_dropped + self._text.count("\n", 0, start)
        return lines, self._chars_dropped + start if start else self._line_start
