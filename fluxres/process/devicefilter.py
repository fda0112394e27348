"""Keeps a cgroup of version 2 from some devices, which takes a small BPF program. See bpf(2)."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable

_SYSCALLS = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}
_PROG_LOAD, _PROG_ATTACH = 5, 8
_PROG_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI = 15, 6, 2
_LOAD_WORD, _AND, _SET, _SKIP_UNLESS_EQUAL, _RETURN = 0x61, 0x57, 0xB7, 0x55, 0x95
_CHARACTER_DEVICE = 2
# The registers. The kernel passes a struct of three words: access and type, major, and minor.
_VERDICT, _REQUEST, _TYPE, _MAJOR, _MINOR = range(5)


def _step(code: int, register: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("<BBhi", code, source << 4 | register, offset, value)


def _program(denied: Iterable[tuple[int, int]]) -> bytes:
    steps = [
        _step(_LOAD_WORD, _TYPE, _REQUEST, 0),
        _step(_AND, _TYPE, value=0xFFFF),
        _step(_LOAD_WORD, _MAJOR, _REQUEST, 4),
        _step(_LOAD_WORD, _MINOR, _REQUEST, 8),
        _step(_SET, _VERDICT, value=1),
    ]
    for major, minor in denied:
        steps += [
            _step(_SKIP_UNLESS_EQUAL, _TYPE, offset=3, value=_CHARACTER_DEVICE),
            _step(_SKIP_UNLESS_EQUAL, _MAJOR, offset=2, value=major),
            _step(_SKIP_UNLESS_EQUAL, _MINOR, offset=1, value=minor),
            _step(_SET, _VERDICT, value=0),
        ]
    return b"".join([*steps, _step(_RETURN)])


def _bpf(command: int, attributes: bytes, folder: str) -> int:
    if (number := _SYSCALLS.get(os.uname().machine)) is None or sys.byteorder != "little":
        raise OSError(errno.ENOSYS, "devices cannot be filtered on this processor", folder)
    libc = ctypes.CDLL(None, use_errno=True)
    result: int = libc.syscall(number, command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
    return result


def deny(folder: str, denied: Iterable[tuple[int, int]]) -> None:
    """`denied` has major and minor numbers. The filter goes with the group. Raises OSError."""
    code = _program(denied)
    buffer, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(1)
    addresses = ctypes.addressof(buffer), ctypes.addressof(licence)
    request = struct.pack("<IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(code) // 8, *addresses)
    program = _bpf(_PROG_LOAD, request, folder)
    try:
        group = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            request = struct.pack("<IIII", group, program, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI)
            _bpf(_PROG_ATTACH, request, folder)
        finally:
            os.close(group)
    finally:
        os.close(program)
