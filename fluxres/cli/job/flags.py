"""The flags of the commands that submit jobs, and the jobspec that they make.

Their values stay text until the jobspec is built, so that {cc} and a sweep's tags may stand in any.
"""

import os
from collections.abc import Sequence

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.client.jobs.jobspec import build_jobspec
from fluxres.client.jobs.options import Options
from fluxres.client.jobs.submit import submission_keys
from fluxres.model.errors import InputError, quote
from fluxres.model.jobspec import decode_jobspec
from fluxres.wire.message import Json

DEFAULT_REQUEUES = 3


def _add_shapes(parser: Parser) -> None:
    parser.add("--resources-shape SHAPE", "all of the above at once: node=2/slot=4/[core=2;gpu]")
    parser.add("--resources-json FILE", "the same, as the resources of a jobspec")


def add_resources(parser: Parser) -> None:
    add = parser.add
    add("-N --nodes N", "spread over N nodes; whole ones without -n")
    add("-n --ntasks N", "the number of tasks (default: 1, or -N)")
    add("-c --cores-per-task N", "default: 1")
    add("-g --gpus-per-task N", "default: 0")
    add("--cores N", "this many cores in all, in place of -n and -c")
    add("--tasks-per-node N", "this many tasks on each node")
    add("--tasks-per-core N", "this many tasks on each core")
    add("--gpus-per-node N", "with -N, this many GPUs on each node")
    _add_shapes(parser)
    add("--taskmap SCHEME", "which tasks go to which node: block (default) or cyclic")
    add("--mem SIZE", "for each task, such as 15G")
    parser.add_flag("-x", "--exclusive", help="with -N, take whole nodes")


def add_slots(parser: Parser) -> None:
    """The resources of a child instance."""
    add = parser.add
    add("-N --nodes N", "spread over N nodes; whole ones without -n")
    add("-n --nslots --ntasks N", "the number of slots (default: 1, or -N)", dest="ntasks")
    add("-c --cores-per-slot --cores-per-task N", "default: 1", dest="cores_per_task")
    add("-g --gpus-per-slot --gpus-per-task N", "or N/node, N/job", dest="gpus_per_task")
    _add_shapes(parser)
    add("--mem SIZE", "for each slot, such as 15G; or SIZE/core, SIZE/node")
    parser.add_flag("-x", "--exclusive", help="with -N, take whole nodes")


def add_scheduling(parser: Parser) -> None:
    """When and where the job may run."""
    add = parser.add
    add("-t --time-limit TIME", "such as 90s, 2h or 1:30:00; a bare number is minutes")
    add("--requires --require QUERY", "only such nodes: 'fast and not host:n3'", action="append")
    add("--pool POOL[=COUNT]", "take a lease, and find it in FLUXRES_POOL_<NAME>", action="append")
    add("-q --queue QUEUE", "the queue to wait in")
    add("-B --bank NAME", "the bank to charge")
    add("--job-name NAME", "for 'fluxres jobs' (default: the program)")
    add("--urgency N", "0 (hold) to 31 (expedite); the default is 16")
    add(
        "--dependency SCHEME[:ID]",
        "afterok:ID, afternotok:ID, afterany:ID, afterexcept:ID, afterstart:ID, or singleton",
        action="append",
    )
    add("--begin-time TIME", "start no earlier, such as +1h or 22:00")
    add("-S --setattr KEY[=VALUE]", "set a key under the jobspec's attributes", action="append")
    add("--flags FLAGS", "as in Flux: waitable, debug or novalidate", action="append")
    parser.add_flag("--dry-run", "--dry", help="print the jobspec, and submit nothing")
    parser.add_flag("--quiet", help="do not print the id")


def add_environment(parser: Parser) -> None:
    add = parser.add
    add("--cwd DIR", "the working folder (default: this one)")
    add("--env RULE", "NAME=VALUE; or a pattern to keep, -PATTERN, or ^FILE", action="append")
    for usage, prefix, help in [
        ("--env-remove PATTERN", "-", "leave out the variables that match a glob or a /regex/"),
        ("--env-file FILE", "^", "read rules for --env, one to a line"),
    ]:
        add(usage, help, action="append", dest="env", type=prefix.__add__)


def add_shell(parser: Parser) -> None:
    add = parser.add
    add("--rlimit RULE", "NAME=VALUE; or a pattern to pass on, or -PATTERN", action="append")
    parser.add_flag("-u", "--unbuffered", help="pass output on before its line is whole")
    add("--add-file [NAME=]FILE", "copy a small file to the job's {{tmpdir}}", action="append")
    add("--signal [SIG][@TIME]", "signal the tasks so long before the limit (default: USR1@60s)")
    add("-o --setopt OPTION[=VALUE]", "set an option of the job's shell", action="append")


def add_tasks(parser: Parser) -> None:
    """What the job's tasks start with, and how they end."""
    add = parser.add
    add_environment(parser)
    add_shell(parser)
    add("--input FILE", "the tasks' stdin")
    add("--output FILE", "for stdout and stderr; tags such as {id} and %%j are replaced")
    add("--error FILE", "for stderr")
    parser.add_flag("-l", "--label-io", help="put the task's number before each line of output")
    add("--grace TIME", "from SIGTERM to SIGKILL, when the job is ended")
    parser.add_optional_value(
        "--requeue N",
        f"run again after a node's failure, up to N times (default: {DEFAULT_REQUEUES})",
        const=str(DEFAULT_REQUEUES),
    )
    add("--retry N", "run again after the job's own failure, up to N times")
    parser.add_flag("--exit-on-error", help="end all tasks when one fails")


def add_command(parser: Parser) -> None:
    parser.add_argument("-v", "--verbose", action="count", default=0, help="say more on stderr")
    parser.add_rest("command", "COMMAND", help="what each task runs, with its arguments")


def options_of(args: Args) -> Options:
    return Options(**{name: value for name, value in vars(args).items() if name in Options._fields})


def jobspec_of(command: Sequence[str], options: Options) -> Json:
    if not command:
        raise UsageError("COMMAND is needed: say what the job runs, after the options")
    try:
        submission_keys(options)
        jobspec = build_jobspec(command, options)
    except InputError as error:
        raise UsageError(str(error)) from None
    if not options.dependency:  # An earlier job may make the folder.
        for flag, path in [("--output", options.output), ("--error", options.error)]:
            if path:
                _check_folder(flag, os.path.join(options.cwd or "", path))
    return jobspec


def _check_folder(flag: str, path: str) -> None:
    folder = os.path.dirname(path) or "."
    if not (set(folder) & set("{%") or os.path.isdir(folder)):
        raise InputError(f"{flag} {quote(path)}: there is no folder {quote(folder)}. Make it first")
    if os.path.isdir(path):
        raise InputError(f"{flag} {quote(path)} is a folder: name a file, such as out.{{id}}")


def print_jobspec(jobspec: Json) -> None:
    """For --dry-run. It refuses what the instance would, as far as that can be told here."""
    from fluxres.cli.output import print_json

    decode_jobspec(jobspec)
    print_json(jobspec)
