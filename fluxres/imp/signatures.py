"""Signs and verifies job requests with MUNGE, as RFC 39 says."""

import contextlib
import ctypes
import errno
import hashlib
import os
import time
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_long, c_uint, c_void_p

from fluxres.model.signature import Signed, cover, unwrap

SOCKET_VARIABLE = "FLUXRES_MUNGE_SOCKET"

# From munge.h.
_OPT_ENCODE_TIME, _OPT_SOCKET = 6, 8
_SUCCESS, _EXPIRED, _REPLAYED = 0, 15, 17  # A job may wait for days, and start on several ranks.


def _digest(covered: str) -> bytes:
    return b"\x01" + hashlib.sha256(covered.encode()).digest()


@contextlib.contextmanager
def _munge(socket_path: str) -> Iterator[tuple[ctypes.CDLL, c_void_p]]:
    try:
        library = ctypes.CDLL("libmunge.so.2")
    except OSError:
        raise OSError(errno.ENOENT, "jobs are signed with MUNGE here: install munge") from None
    library.munge_ctx_create.restype, library.munge_ctx_strerror.restype = c_void_p, c_char_p
    if not (context := c_void_p(library.munge_ctx_create())):
        raise MemoryError
    try:
        if socket_path and library.munge_ctx_set(context, _OPT_SOCKET, os.fsencode(socket_path)):
            raise _failure(library, context)
        yield library, context
    finally:
        library.munge_ctx_destroy(context)


def _failure(library: ctypes.CDLL, context: c_void_p) -> OSError:
    text = (library.munge_ctx_strerror(context) or b"it failed").decode(errors="replace")
    return OSError(errno.EPERM, f"MUNGE: {text}")


def sign(payload: bytes) -> str:
    """As this process's user."""
    covered, credential = cover(payload, os.geteuid(), "munge"), c_void_p()
    digest = _digest(covered)
    with _munge(os.environ.get(SOCKET_VARIABLE, "")) as (library, context):
        if library.munge_encode(byref(credential), context, digest, len(digest)):
            raise _failure(library, context)
    signature = ctypes.string_at(credential).decode()
    ctypes.CDLL(None).free(credential)
    return f"{covered}.{signature}"


def verify(text: str, socket_path: str, max_ttl_s: float) -> Signed:
    """What the text claims, if its user did sign it. Raises OSError or InputError otherwise."""
    if (claim := unwrap(text)).mechanism != "munge":
        raise OSError(errno.EPERM, "the job is not signed with MUNGE")
    data, size, uid, signed_at = c_void_p(), c_int(), c_uint(), c_long()
    with _munge(socket_path) as (library, context):
        credential = claim.signature.encode()
        verdict = library.munge_decode(
            credential, context, byref(data), byref(size), byref(uid), None
        )
        digest = ctypes.string_at(data, size.value) if data else b""
        ctypes.CDLL(None).free(data)
        if verdict not in (_SUCCESS, _EXPIRED, _REPLAYED) or library.munge_ctx_get(
            context, _OPT_ENCODE_TIME, byref(signed_at)
        ):
            raise _failure(library, context)
    if digest != _digest(claim.covered):
        raise OSError(errno.EPERM, "the job was changed after it was signed")
    if uid.value != claim.userid:
        raise OSError(errno.EPERM, f"the job of user {claim.userid} is signed by user {uid.value}")
    if time.time() - signed_at.value > max_ttl_s:
        raise OSError(
            errno.EPERM, "the job's signature is older than sign.max-ttl: submit it again"
        )
    return claim
