"""Run a command, or a shell, whose fluxres and flux commands reach another instance.

TARGET is a batch job's ID, ID/ID for one inside that, local://PATH, or
ssh://[USER@]HOST[:PORT]/PATH for a broker's socket on another machine. FLUX_SSH names the ssh
program. As in Flux, COMMAND's words are joined and given to $SHELL -c.
"""

import contextlib
import os
import signal
import subprocess
import threading
import time

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job.children import child_uri
from fluxres.cli.output import tell
from fluxres.cli.tunnel import local_uri, start_program
from fluxres.client import Client

EXAMPLE = "fluxres proxy 12 fluxres jobs\nfluxres proxy ssh://n0/run/fluxres/local fluxres top"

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
        child = start_program([shell, "-c", " ".join(command)] if command else [shell], env=env)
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
    if "://" in target or not target:
        return local_uri(target)
    return child_uri(target.removesuffix("?local"))


def _hang_up_with(client: Client, child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        client.next_event()  # It has subscribed to none, so this ends only with the connection.
    time.sleep(_LAST_WORDS_S)
    if child.returncode is None:
        tell("the connection to the instance is lost")
        child.send_signal(signal.SIGHUP)
        child.send_signal(signal.SIGCONT)
