"""Run a command, or a shell, whose fluxres and flux commands reach another instance.

TARGET is a batch job's ID, ID/ID for one inside that, local://PATH, or
ssh://[USER@]HOST[:PORT]/PATH for a broker's socket on another machine. FLUX_SSH names the ssh
program. As in Flux, COMMAND's words are joined and given to $SHELL -c.
"""

import contextlib
import errno
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import tell
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.process.errors import cannot_run
from fluxres.process.tree import die_with_parent

EXAMPLE = "fluxres proxy 12 fluxres jobs\nfluxres proxy ssh://n0/run/fluxres/local fluxres top"

_POLL_S = 0.02
_LAST_WORDS_S = 1.0  # For a command that itself asked for the shutdown.


def configure(parser: Parser) -> None:
    parser.add_flag("-n", "--nohup", help="send the command no SIGHUP when the instance is lost")
    parser.add_flag("--reconnect", help="go on when the broker restarts, as --nohup does")
    parser.add_flag("-f", "--force", help="taken as in Flux; here no version is refused")
    parser.add_rest(
        "words", "TARGET [COMMAND]", help="the instance, and a command (default: $SHELL)"
    )


def run(args: Args) -> int:
    if not args.words:
        raise UsageError("name an instance, such as local://PATH (see 'fluxres proxy --help')")
    target, *command = args.words
    shell = os.environ.get("SHELL") or "/bin/sh"
    with uri_of(target.strip()) as uri:
        client = Client(uri)  # It lasts as long as this process.
        env = os.environ | {"FLUXRES_URI": uri, "FLUX_URI": uri}
        child = _start([shell, "-c", " ".join(command)] if command else [shell], env=env)
        for number in (signal.SIGINT, signal.SIGQUIT):  # A terminal sends these to the child too.
            signal.signal(number, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: child.send_signal(number))
        if not (args.nohup or args.reconnect):
            threading.Thread(target=_hang_up_with, args=(client, child), daemon=True).start()
        status = child.wait()
    return status if status >= 0 else 128 - status


def uri_of(target: str) -> contextlib.AbstractContextManager[str]:
    """A local URI for the target, which holds within the `with`."""
    if target.lower().startswith("local://"):
        return contextlib.nullcontext(target)
    if target.lower().startswith("ssh://"):
        return _ssh_tunnel(target)
    if "://" in target or not target:
        raise InputError(f"no instance {quote(target)}: write ID, local://PATH or ssh://HOST/PATH")
    from fluxres.cli.job.children import child_uri

    return child_uri(target.removesuffix("?local"))


@contextlib.contextmanager
def _ssh_tunnel(uri: str) -> Iterator[str]:
    """ssh forwards a socket in a private folder to the broker's."""
    place, slash, path = uri[len("ssh://") :].partition("/")
    if not (place and path) or ":" in path:
        raise InputError(f"bad URI {quote(uri)}: write ssh://HOST/PATH, with no colon in PATH")
    with tempfile.TemporaryDirectory(prefix="fluxres-proxy-") as folder:
        socket = os.path.join(folder, "local")
        forward = ["-nN", "-o", "ExitOnForwardFailure=yes", "-L", f"{socket}:{slash}{path}"]
        with _start_ssh([*forward, f"ssh://{place}"]) as ssh:
            try:
                while not os.path.exists(socket):
                    if ssh.poll() is not None:
                        raise OSError(errno.EHOSTUNREACH, f"ssh cannot reach {quote(place)}")
                    time.sleep(_POLL_S)
                yield f"local://{socket}"
            finally:
                ssh.terminate()


def _start_ssh(arguments: list[str]) -> "subprocess.Popen[bytes]":
    """It outlasts a Ctrl-C that is meant for the command, but not this process."""

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        die_with_parent(signal.SIGTERM)

    return _start([os.environ.get("FLUX_SSH") or "ssh", *arguments], preexec_fn=prepare)


def _start(argv: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        raise OSError(error.errno, cannot_run(argv[0], error)) from None


def _hang_up_with(client: Client, child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        client.next_event()  # It has subscribed to none, so this ends only with the connection.
    time.sleep(_LAST_WORDS_S)
    if child.returncode is None:
        tell("the connection to the instance is lost")
        child.send_signal(signal.SIGHUP)
        child.send_signal(signal.SIGCONT)
