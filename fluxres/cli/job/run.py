"""Run a job, show its output, and exit with its tasks' highest status.

Every task gets this command's stdin. SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are
passed on, and a second Ctrl-C cancels the job. If this command dies, the job is canceled.
"""

import base64
import contextlib
import os
import signal
import stat
import sys
import threading

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job import flags
from fluxres.cli.job.follow import news_of, report
from fluxres.cli.job.submit import send_job
from fluxres.client import Client

EXAMPLE = """\
fluxres run -n 4 --label-io hostname
fluxres run -N 2 -n 8 -g 1 --mem 15G -t 2h --requires fast ./train"""

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_STDIN_CHUNK_BYTES = 2**16


def configure(parser: Parser) -> None:
    flags.add_demand(parser)
    parser.add_argument(
        "--output", type=arguments.path, metavar="FILE", help="write the output there instead"
    )
    flags.add_tasks(parser)


def run(args: Args) -> int:
    spec, has_input, status = flags.jobspec_of(args), _has_input(), 1
    with Client() as client:
        id_ = send_job(client, spec, mode="attached", stdin=has_input)["id"]
        _pass_signals_on(id_)
        try:
            for news in news_of(client, id_):
                if "data" in news:
                    out = sys.stdout if news["stream"] == 1 else sys.stderr
                    out.buffer.write(base64.b64decode(news["data"]))
                    out.buffer.flush()
                elif "R" in news and has_input:
                    has_input = False
                    threading.Thread(target=_pass_input_on, args=[id_], daemon=True).start()
                elif "finish" in news:
                    status = report(news["finish"])
        except OSError:
            _tell("job-manager.cancel", ids=[id_])
            raise
    return status


def _tell(topic: str, **request: object) -> None:
    """On a connection of its own, since a signal may come in the middle of a read."""
    with contextlib.suppress(OSError), Client() as client:
        client.rpc(topic, request, timeout_s=5)


def _pass_signals_on(id_: int) -> None:
    interrupted = False

    def pass_on(number: int, _: object) -> None:
        nonlocal interrupted
        if number == signal.SIGINT and interrupted:
            _tell("job-manager.cancel", ids=[id_])
        else:
            interrupted |= number == signal.SIGINT
            _tell("job-manager.kill", id=id_, signum=number)

    for number in (*_ENDING, signal.SIGUSR1, signal.SIGUSR2):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup.
            signal.signal(number, pass_on)
    signal.signal(
        signal.SIGTTIN, signal.SIG_IGN
    )  # In the background, a terminal's input just ends.


def _has_input() -> bool:
    with contextlib.suppress(OSError):
        source = os.fstat(0)
        return not (stat.S_ISCHR(source.st_mode) and source.st_rdev == os.stat(os.devnull).st_rdev)
    return False


def _pass_input_on(id_: int) -> None:
    with contextlib.suppress(OSError), Client() as client:
        with contextlib.suppress(OSError):
            while data := os.read(0, _STDIN_CHUNK_BYTES):
                client.rpc(
                    "job-manager.stdin", {"id": id_, "data": base64.b64encode(data).decode()}
                )
        client.rpc("job-manager.stdin", {"id": id_, "data": ""})
