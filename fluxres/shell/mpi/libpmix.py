"""The part of the PMIx standard's C interface that a server and a launched broker need.

This uses ctypes, which loads in a tenth of the time that cffi takes to parse declarations.
"""

import ctypes
import errno
from collections.abc import Mapping
from ctypes import c_bool, c_char, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_void_p
from typing import Any, NamedTuple

SONAME = "libpmix.so.2"
PATH_VARIABLE = "FLUXRES_LIBPMIX"
INSTALL = f"install libpmix2 (Debian) or pmix (RHEL), or set {PATH_VARIABLE} to a {SONAME}"

SUCCESS, NOT_SUPPORTED, DONE_AT_ONCE = 0, -47, -157
EVERY_RANK = 2**32 - 2
GLOBAL_SCOPE = 3
BOOL, STRING, UINT32, RANK = 1, 3, 14, 40  # Types of values.


class Proc(ctypes.Structure):
    _fields_ = (("nspace", c_char * 256), ("rank", c_uint32))


class _Data(ctypes.Union):
    _fields_ = (
        ("flag", c_bool),
        ("string", c_char_p),
        ("uint32", c_uint32),
        ("largest_member", c_void_p * 3),
    )


class Value(ctypes.Structure):
    _fields_ = (("type", c_uint16), ("data", _Data))


class Info(ctypes.Structure):
    _fields_ = (("key", c_char * 512), ("flags", c_uint32), ("value", Value))


class Rank(NamedTuple):
    """A number that PMIx must be told is a rank."""

    number: int


Plain = bool | int | str | Rank


def value_of(plain: Plain) -> Value:
    if isinstance(plain, str):
        return Value(STRING, _Data(string=plain.encode()))
    if isinstance(plain, bool):
        return Value(BOOL, _Data(flag=plain))
    if isinstance(plain, Rank):
        return Value(RANK, _Data(uint32=plain.number))
    return Value(UINT32, _Data(uint32=plain))


def infos(table: Mapping[str, Plain]) -> tuple[Any, c_size_t]:
    """An array and its length, as two arguments."""
    items = [Info(key.encode(), 0, value_of(plain)) for key, plain in table.items()]
    return (Info * len(items))(*items), c_size_t(len(items))


class Library:
    """Raises OSError if it cannot be loaded."""

    def __init__(self, path: str = "") -> None:
        self._functions = ctypes.CDLL(path or SONAME)
        if not hasattr(self._functions, "PMIx_Error_string"):
            raise OSError(errno.ENOEXEC, f"{path} is not libpmix")
        self._functions.PMIx_Error_string.restype = c_char_p

    def call(self, name: str, *arguments: object) -> None:
        """Raises OSError."""
        if (status := self._functions[f"PMIx_{name}"](*arguments)) not in (SUCCESS, DONE_AT_ONCE):
            text = self._functions.PMIx_Error_string(c_int(status)).decode()
            raise OSError(errno.EPROTO, f"PMIx_{name} failed with {text}")
