"""Reads config files and resource documents, and names the file in every fault."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from typing import Any, BinaryIO

from fluxres.model.errors import InputError, inert

MAX_TOML_BYTES = 4 * 2**20
MAX_TOML_DEPTH = 32


@contextlib.contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """Open a file, or '-' for stdin. A fault in it, or in reading it, gets its name in front."""
    source, path = (0, "stdin") if path == "-" else (path, path)
    try:
        with open(source, "rb", closefd=source != 0) as file:
            yield file
    except OSError as error:
        raise InputError(f"{inert(path)}: {error.strerror}. Check the path and its mode") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{inert(path)}: line {line} is not UTF-8: save the file as UTF-8"
        ) from None
    except InputError as error:
        raise InputError(f"{inert(path)}: {error}") from None


def read_text(file: BinaryIO, max_bytes: int) -> str:
    if len(data := file.read(max_bytes + 1)) > max_bytes:
        raise InputError(
            f"it is over the limit of {max_bytes // 2**20} MiB: split it, or use ranges"
        )
    return data.decode("utf-8-sig")


def toml_files(path: str) -> list[str]:
    """The file itself, or a folder's *.toml in order of name."""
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
    too_deep = InputError(f"it nests deeper than the limit of {MAX_TOML_DEPTH} levels")
    # The parser takes time and memory by the square of a dotted key's length.
    if any(line.partition("=")[0].partition("#")[0].count(".") > 1000 for line in text.split("\n")):
        raise too_deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(
            f"not valid TOML: {error}. Correct it there; strings need quotes"
        ) from None
    level: list[Any] = [table]
    for _ in range(MAX_TOML_DEPTH):
        holders = (v.values() if isinstance(v, dict) else v for v in level)
        level = [v for values in holders for v in values if isinstance(v, dict | list)]
    if level:
        raise too_deep
    return table
