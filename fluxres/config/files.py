"""Reads config files and resource documents, and names the file in every fault."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any, BinaryIO

from fluxres.model.document import nests_deeper
from fluxres.model.errors import InputError, inert, located

MAX_TOML_BYTES = 4 * 2**20
MAX_TOML_DEPTH = 32

_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"\.[ \t]*+{_KEY}(?:[ \t]*+\.[ \t]*+{_KEY}){{{MAX_TOML_DEPTH}}}")


@contextlib.contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """Open a file, or stdin for '-'. Any error from the block gets the file's name in front."""
    source, path = (0, "stdin") if path == "-" else (path, path)
    with located(inert(path)):
        try:
            with open(source, "rb", closefd=source != 0) as file:
                yield file
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the path and its mode") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line} is not UTF-8: save the file as UTF-8") from None


def read_text(file: BinaryIO, max_bytes: int) -> str:
    if len(data := file.read(max_bytes + 1)) > max_bytes:
        raise InputError(
            f"it is over the limit of {max_bytes // 2**20} MiB: split it, or use ranges"
        )
    return data.decode("utf-8-sig")


def toml_files(path: str) -> list[str]:
    """The file itself, or for a folder, its *.toml files in order of name."""
    if not os.path.isdir(path):
        return [path]
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        raise InputError(f"{inert(path)}: {error.strerror}. Check its mode") from None
    return [os.path.join(path, n) for n in names if n.lower().endswith(".toml") and n[0] != "."]


def read_toml(path: str) -> dict[str, Any]:
    with opened(path) as file:
        return parse_toml(read_text(file, MAX_TOML_BYTES))


def parse_toml(text: str) -> dict[str, Any]:
    too_deep = InputError(f"it nests deeper than the limit of {MAX_TOML_DEPTH} levels: flatten it")
    # The parser's time and memory grow with the square of a dotted key's length.
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"line {line}: {too_deep}")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}. {_advice(text, str(error))}") from None
    if nests_deeper(table, MAX_TOML_DEPTH):
        raise too_deep
    return table


def _advice(text: str, problem: str) -> str:
    """Say how to fix a syntax error.

    If it is at a character such as a no-break space or a curly quote, name the character, since the
    author cannot see what is wrong with it.
    """
    if place := re.search(r"line (\d+), column (\d+)\)$", problem):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :].removesuffix("\r")[:1]
        if not (found.isascii() and (found.isprintable() or found == "\t")):
            return f"It has the character {found!a} there: retype it"
    return "Correct it there; strings need quotes"
