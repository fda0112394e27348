"""Reaches a broker on another machine, through a socket that ssh forwards."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from fluxres.model.errors import InputError, quote
from fluxres.process.errors import cannot_run
from fluxres.process.tree import die_with_parent

_POLL_S = 0.02


def local_uri(uri: str) -> contextlib.AbstractContextManager[str]:
    """A local URI for the same broker, which holds within the `with`."""
    if uri.lower().startswith("local://"):
        return contextlib.nullcontext(uri)
    if uri.lower().startswith("ssh://"):
        return _ssh_tunnel(uri)
    raise InputError(f"no instance {quote(uri)}: write ID, local://PATH or ssh://HOST/PATH")


@contextlib.contextmanager
def _ssh_tunnel(uri: str) -> Iterator[str]:
    """ssh forwards a socket in a private folder to the broker's."""
    place, slash, path = uri[len("ssh://") :].partition("/")
    if not (place and path) or ":" in path:
        raise InputError(f"bad URI {quote(uri)}: write ssh://HOST/PATH, with no colon in PATH")
    with tempfile.TemporaryDirectory(prefix="fluxres-proxy-") as folder:
        here = os.path.join(folder, "local")
        forward = ["-nN", "-o", "ExitOnForwardFailure=yes", "-L", f"{here}:{slash}{path}"]
        with _start_ssh([*forward, f"ssh://{place}"]) as ssh:
            try:
                while not _is_listening(here):
                    if ssh.poll() is not None:
                        raise OSError(errno.EHOSTUNREACH, f"ssh cannot reach {quote(place)}")
                    time.sleep(_POLL_S)
                yield f"local://{here}"
            finally:
                ssh.terminate()


def _is_listening(path: str) -> bool:
    """A socket's file appears a moment before it takes connections."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def _start_ssh(arguments: list[str]) -> "subprocess.Popen[bytes]":
    """It outlasts a Ctrl-C that is meant for the command, but not this process."""

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        die_with_parent(signal.SIGTERM)

    return start_program([os.environ.get("FLUX_SSH") or "ssh", *arguments], preexec_fn=prepare)


def start_program(argv: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        raise OSError(error.errno, cannot_run(argv[0], error)) from None
