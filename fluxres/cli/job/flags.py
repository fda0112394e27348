"""The flags that `run`, `submit` and `alloc` share, and the jobspec that they make."""

import json
import math
import os

from fluxres.cli.arguments import Args, Parser, UsageError, typed, whole_number
from fluxres.model.constraint import Constraint, decode_constraint, parse_query
from fluxres.model.document import Field
from fluxres.model.duration import parse_time_limit
from fluxres.model.errors import InputError, quote
from fluxres.model.jobspec import MAX_COUNT, Demand, Jobspec
from fluxres.model.pools import Wants, parse_wants, wants_of
from fluxres.model.size import parse_size

_MAX_LIMIT_S = 100 * 365 * 86400.0


def _time_limit(text: str) -> float:
    seconds = parse_time_limit(text)
    return 0.0 if seconds > _MAX_LIMIT_S else seconds


def _constraint(text: str) -> Constraint:
    if not text.lstrip().startswith("{"):
        return parse_query(text)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{quote(text)} is not valid JSON: {error}") from None
    return decode_constraint(Field(document))


def add_demand(parser: Parser) -> None:
    add, some = parser.add_argument, whole_number(1, MAX_COUNT)
    add("-N", "--nodes", type=some, metavar="N", help="spread over N nodes; whole ones without -n")
    add("-n", "--ntasks", type=some, metavar="N", help="the number of tasks (default: 1, or -N)")
    add("-c", "--cores-per-task", type=some, default=1, metavar="N", help="default: 1")
    any_number = whole_number(0, MAX_COUNT)
    add("-g", "--gpus-per-task", type=any_number, default=0, metavar="N", help="default: 0")
    add(
        "--mem",
        type=typed(parse_size),
        default=0,
        metavar="SIZE",
        help="for each task, such as 15G",
    )
    add(
        "-t",
        "--time-limit",
        type=typed(_time_limit),
        default=0.0,
        metavar="TIME",
        help="such as 90s, 2h or 1:30:00, from the job's start; a bare number is minutes",
    )
    add(
        "--requires",
        type=typed(_constraint),
        action="append",
        default=[],
        metavar="QUERY",
        help="only such nodes: 'fast and not host:n3'",
    )
    add(
        "--pool",
        type=typed(parse_wants),
        action="append",
        default=[],
        metavar="POOL[=COUNT]",
        help="wait for a lease, and find its items in FLUXRES_POOL_<NAME>",
    )
    parser.add_flag("-x", "--exclusive", help="with -N, take whole nodes")
    add("--job-name", default="", metavar="NAME", help="for 'fluxres jobs' (default: the program)")


def add_tasks(parser: Parser) -> None:
    parser.add_flag("-l", "--label-io", help="put the task's number before each line of output")
    parser.add_rest("command", "COMMAND", help="what each task runs, with its arguments")


def demand_of(args: Args) -> tuple[Demand, int]:
    """The demand, and the number of tasks."""
    nodes, tasks = args.nodes or 0, args.ntasks or args.nodes or 1
    if nodes > tasks:
        raise UsageError(f"-N {nodes} is more than -n {tasks}: each node needs a task")
    if args.exclusive and not nodes:
        raise UsageError("--exclusive takes whole nodes: say how many, with -N")
    demand = Demand(
        slots=math.ceil(tasks / nodes) * nodes if nodes else tasks,
        cores=args.cores_per_task,
        gpus=args.gpus_per_task,
        memory_bytes=args.mem,
        nodes=nodes,
        exclusive=args.exclusive or (bool(nodes) and not args.ntasks),
        constraint=Constraint("and", tuple(args.requires)),
    )
    return demand, tasks


def pools_of(args: Args) -> Wants:
    return wants_of(pair for wants in args.pool for pair in wants)


def jobspec_of(args: Args) -> Jobspec:
    if not args.command:
        raise UsageError("COMMAND is needed: say what the job runs, after the options")
    demand, tasks = demand_of(args)
    if output := args.output or "":
        _prepare(output)
    environment = {name: value for name, value in os.environ.items() if name}
    return Jobspec(
        demand,
        tuple(args.command),
        tasks,
        args.time_limit,
        _working_folder(),
        {name: value for name, value in environment.items() if not name.endswith("_JOB_CC")},
        args.job_name,
        output,
        args.label_io,
        pools_of(args),
    )


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise InputError("the current folder was removed: cd to one that the job can use") from None


def _prepare(path: str) -> None:
    folder = os.path.dirname(path) or "."
    if "{" not in folder and not os.path.isdir(folder):
        raise InputError(
            f"--output {quote(path)}: there is no folder {quote(folder)}. Make it first"
        )
    if os.path.isdir(path):
        raise InputError(f"--output {quote(path)} is a folder: name a file, such as out.{{id}}")
