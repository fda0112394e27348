"""Run a command on every rank, or on some, outside any job. Only the instance's owner may.

The command gets this environment, folder and stdin, and no resources are set aside for it. The exit
status is the highest of all ranks: 127 if there is no such program, and 68 if a rank is offline.
"""

import asyncio
import os

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.cli.exec.session import Session
from fluxres.cli.instance import brokers
from fluxres.client import Client
from fluxres.messages import rexec as msg
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.jobid import parse_job_id

EXAMPLE = "fluxres exec -l uptime\nfluxres exec -r 'n[1-3]' -x n2 df -h /tmp"


def configure(parser: Parser) -> None:
    parser.add("-r --rank TARGETS", "ranks or hosts (default: all)", default="all")
    parser.add("-x --exclude TARGETS", "leave out these ranks or hosts")
    parser.add(
        "-j --jobid ID",
        "run on a running job's nodes, which -r and -x then number from 0",
        type=typed(parse_job_id),
    )
    parser.add("-d --dir PATH", "work in this folder; none is the broker's own")
    parser.add_flag("-l", "--label-io", help="begin each line with its rank")
    parser.add_flag("-n", "--noinput", help="give the command no stdin")
    parser.add_flag("-v", "--verbose", help="say when the command starts and ends on each rank")
    parser.add_flag("-q", "--quiet", help="do not list the ranks on which it failed")
    parser.add_flag("--bg", help="print each rank's pid, and leave; output goes to dmesg")
    parser.add_flag("--waitable", help="with --bg, keep the exit status for --attach")
    parser.add("--label NAME", "name the command, for --attach")
    parser.add_flag("--attach", help="follow a --bg command; give its pid or label for COMMAND")
    parser.add_rest("command", "COMMAND", help="the program and its arguments")


def run(args: Args) -> int:
    request = _attach_request(args) if args.attach else _exec_request(args)
    with Client() as client:
        ranks = _ranks(client, args)
    if isinstance(request, msg.Attach) and not request.label and len(ranks) > 1:
        raise UsageError("a pid is of one rank: name it with --rank")
    session = Session(ranks, args)
    return asyncio.run(session.start_in_background(request) if args.bg else session.run(request))


def _exec_request(args: Args) -> msg.Exec:
    if not args.command:
        raise UsageError("name a command to run (see 'fluxres exec --help')")
    if args.waitable and not args.bg:
        raise UsageError("--waitable is for a command in the background: add --bg")
    command = msg.Command(
        cmdline=args.command,
        env=dict(os.environ),
        opts={} if args.bg else {f"{stream}_LINE_BUFFER": "false" for stream in msg.STREAMS},
        channels=[],
        cwd=None if args.dir == "none" else os.path.abspath(args.dir or "."),
        label=args.label,
    )
    if args.bg:
        return msg.Exec(command, msg.WAITABLE if args.waitable else 0)
    return msg.Exec(command, msg.STDOUT | msg.STDERR | msg.WRITE_CREDIT)


def _attach_request(args: Args) -> msg.Attach:
    if len(args.command) != 1 or args.bg or args.waitable or args.label or args.dir:
        raise UsageError("--attach takes one pid or label, and no flag that starts a command")
    (name,) = args.command
    if name.isdecimal():
        return msg.Attach(int(name[:18]), msg.STDOUT | msg.STDERR)
    return msg.Attach(-1, msg.STDOUT | msg.STDERR, name)


def _ranks(client: Client, args: Args) -> IdSet:
    nodes = brokers(client)
    ranks = list(nodes.ranks if args.jobid is None else _ranks_of_job(client, args.jobid))
    if args.jobid is not None:
        nodes = nodes.numbered(nodes.hosts_of(IdSet(ranks)))
    chosen = nodes.ranks if args.rank.strip().lower() == "all" else nodes.resolve(args.rank)
    if args.exclude:
        chosen -= nodes.resolve(args.exclude, ignore_unknown=True)
    if not chosen:
        raise InputError("no rank is left to run on: check --rank and --exclude")
    return IdSet(ranks[index] for index in chosen)


def _ranks_of_job(client: Client, job_id: int) -> IdSet:
    for page in client.stream("job-manager.list", {"ids": [job_id]}):
        for job in page["jobs"]:
            if job["state"] == "running":
                return IdSet.parse(job["ranks"])
    raise InputError(f"job {job_id} is not running: see 'fluxres jobs {job_id}'")
