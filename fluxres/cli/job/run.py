"""Run a job, show its output, and exit with its tasks' highest status.

Every task gets this command's stdin. SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are
passed on, and a second Ctrl-C cancels the job. If this command dies, the job is canceled.
"""

import base64
import contextlib
import itertools
import os
import select
import signal
import stat
import sys
import threading
from typing import TextIO

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job import flags
from fluxres.cli.job.follow import JobClient, insist, news_of, report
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
    with JobClient() as client:
        id_ = send_job(client, spec, mode="attached", stdin=has_input)["id"]
        passed = _pass_signals_on(id_)
        try:
            for news in news_of(client, id_):
                if "data" in news:
                    out = sys.stdout if news["stream"] == 1 else sys.stderr
                    _write(out, base64.b64decode(news["data"]))
                elif "R" in news and has_input:
                    has_input = False
                    threading.Thread(target=_pass_input_on, args=[id_], daemon=True).start()
                elif "finish" in news:
                    status = report(row := news["finish"])
                    if passed and row["t_start"] is None:
                        status = 128 + passed[0]
        except OSError:
            _tell("job-manager.cancel", ids=[id_])
            raise
    return status


def _write(out: TextIO, data: bytes) -> None:
    """`out` may be non-blocking."""
    while data:
        try:
            data = data[os.write(out.fileno(), data) :]
        except BlockingIOError:
            select.select([], [out], [])


def _tell(topic: str, **request: object) -> None:
    """On a connection of its own, since a signal may come in the middle of a read."""
    with contextlib.suppress(OSError), Client() as client:
        client.rpc(topic, request, timeout_s=5)


def _pass_signals_on(id_: int) -> list[int]:
    """Returns a list that grows by each signal that comes."""
    passed: list[int] = []

    def pass_on(number: int, _: object) -> None:
        passed.append(number)
        if number == signal.SIGINT and passed.count(number) > 1:
            _tell("job-manager.cancel", ids=[id_])
        else:
            _tell("job-manager.kill", id=id_, signum=number)

    for number in (*_ENDING, signal.SIGUSR1, signal.SIGUSR2):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup.
            signal.signal(number, pass_on)
    # In the background, a terminal's input just ends.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    return passed


def _has_input() -> bool:
    with contextlib.suppress(OSError):
        source = os.fstat(0)
        return not (stat.S_ISCHR(source.st_mode) and source.st_rdev == os.stat(os.devnull).st_rdev)
    return False


def _pass_input_on(id_: int) -> None:
    with contextlib.suppress(OSError), JobClient() as client:
        for number in itertools.count(1):
            data = base64.b64encode(_read_input()).decode()
            insist(client, "job-manager.stdin", {"id": id_, "data": data, "number": number})
            if not data:
                return


def _read_input() -> bytes:
    while True:
        try:
            return os.read(0, _STDIN_CHUNK_BYTES)
        except BlockingIOError:  # Whoever shares the descriptor made it non-blocking.
            select.select([0], [], [])
        except OSError:
            return b""
