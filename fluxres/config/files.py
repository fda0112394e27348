"""Reads config files and resource documents, and names the file in every fault."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from fluxres.model.errors import InputError, inert, located
from fluxres.model.tomltext import parse_toml

MAX_TOML_BYTES = 4 * 2**20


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
