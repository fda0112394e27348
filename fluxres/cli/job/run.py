"""Run a job, show its output, and exit with its tasks' highest status.

Every task gets this command's stdin. SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are
passed on, and a second Ctrl-C cancels the job. If this command dies, the job is canceled.
"""

import os
import re
from typing import TYPE_CHECKING

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job import flags
from fluxres.cli.job.console import (
    Console,
    Output,
    add_wait_event,
    has_input,
    is_interactive,
    terminal_size,
)
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.jobspec import set_attribute, set_shell_option
from fluxres.client.jobs.options import Options
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.model.errors import InputError, quote
from fluxres.wire.jobio import STDERR, STDOUT

if TYPE_CHECKING:
    from fluxres.model.idset import IdSet

EXAMPLE = """\
fluxres run -n 4 --label-io hostname
fluxres run -N 2 -n 8 -g 1 --mem 15G -t 2h --requires fast ./train
fluxres run --pty bash"""

_STANDARD = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}


def configure(parser: Parser) -> None:
    flags.add_resources(parser)
    flags.add_scheduling(parser)
    flags.add_tasks(parser)
    parser.add_flag("--pty", help="give task 0 a terminal, and your keys")
    add_wait_event(parser, "--wait-event")
    flags.add_command(parser)


def run(args: Args) -> int:
    options, fds = _with_own_streams(flags.options_of(args))
    options, receivers = _with_own_input(options)
    jobspec = flags.jobspec_of(args.command, options)
    if args.pty:
        set_shell_option(jobspec, "pty.interactive", 1)
    shell = jobspec["attributes"]["system"].get("shell", {}).get("options", {})
    if has_terminal := is_interactive(shell):
        set_attribute(jobspec, "fluxres.pty_size", terminal_size())
    if args.dry_run:
        flags.print_jobspec(jobspec)
        return 0
    stdin = (has_input() or has_terminal) and options.input is None
    with JobClient() as client:
        job_id = submit_jobspec(client.broker, jobspec, options, mode="attached", stdin=stdin).start
        if args.verbose:
            tell(f"job {job_id} was submitted")
        console = Console(client, job_id)
        console.pass_signals_on()
        if stdin:
            console.pass_input_on(receivers, terminal=has_terminal)
        try:
            return console.show(Output(fds), files=False)
        except OSError:
            console.cancel()
            raise


def _with_own_streams(options: Options) -> tuple[Options, dict[int, int]]:
    """--output and --error may name a stream of this command, which only it can write to."""
    out, error = _own_fd(options.output), _own_fd(options.error)
    if error is not None:
        apart = ["output.stderr.type=kvs"] if options.output and out is None else []
        options = options._replace(error=None, setopt=[*apart, *(options.setopt or ())])
    if out is not None:
        options = options._replace(output=None)
    usual = (1, 2) if out is None else (out, out)
    return options, {STDOUT: usual[0], STDERR: usual[1] if error is None else error}


def _with_own_input(options: Options) -> tuple[Options, "IdSet | None"]:
    """--input may name a stream of this command, or as in Flux, the tasks that get its stdin."""
    if options.input and re.fullmatch(r"\[?[0-9][-,0-9]*\]?", text := str(options.input)):
        from fluxres.model.idset import IdSet

        return options._replace(input=None), IdSet.parse(text, strict=False)
    if (fd := _own_fd(options.input)) is not None:
        os.dup2(fd, 0)
        return options._replace(input=None), None
    return options, None


def _own_fd(path: str | os.PathLike[str] | None) -> int | None:
    if not path:
        return None
    if (path := os.path.normpath(path)) == "/dev/tty":
        return os.open(path, os.O_RDWR)
    if not (match := re.fullmatch("/(?:dev|proc/self)/fd/([0-9]{1,9})", path)):
        return _STANDARD.get(path)
    if not os.path.lexists(path):
        raise InputError(f"{quote(path)} is not open in this command: name a file")
    return int(match[1])
