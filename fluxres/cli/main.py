"""Finds the command that was typed, runs it, and turns every failure into one line."""

import importlib
import io
import os
import signal
import sys
from typing import NamedTuple

import fluxres
from fluxres.cli.arguments import Parser, UsageError
from fluxres.model.errors import InputError, describe, inert, quote


class Command(NamedTuple):
    summary: str
    file: str


class Group(NamedTuple):
    summary: str
    example: str
    members: "dict[str, Command | Group]"


_RESOURCE: dict[str, Command | Group] = {
    "list": Command("show free and down resources", "resource.listing"),
    "info": Command("count nodes, cores and GPUs", "resource.info"),
    "R": Command("print the resource set as R", "resource.r"),
    "status": Command("show which nodes are available, drained or offline", "resource.status"),
    "explain": Command(
        "say where a node's facts came from, and why it is down", "resource.explain"
    ),
    "drain": Command("take nodes out of service, or list those that are", "resource.drain"),
    "undrain": Command("put nodes back into service", "resource.undrain"),
    "down": Command("drain nodes, and ask that their work stop now", "resource.down"),
    "remove": Command("take nodes out for good", "resource.remove"),
    "reload": Command("grow or shrink the set from R or JGF", "resource.reload"),
    "import": Command("take over the drains of a Flux resource eventlog", "resource.importing"),
    "maintenance": Group(
        "plan windows in which nodes are out of service",
        "fluxres resource maintenance add --under rack3 --start 22:00 --duration 2h firmware",
        {
            "add": Command("plan a window", "resource.maintenance.add"),
            "list": Command("show the windows to come", "resource.maintenance.listing"),
            "cancel": Command("call a window off, or end it early", "resource.maintenance.cancel"),
        },
    ),
    "history": Command("show what happened to some nodes", "resource.history"),
    "report": Command("account for availability and lost node-hours", "resource.report"),
    "eventlog": Command("show or follow the eventlog", "resource.eventlog"),
    "discover": Command("print resources as R, counts, hwloc XML or JGF", "resource.discover"),
    "monitor": Command("follow ranks as they go up and down", "resource.monitor"),
}
_R = {
    "encode": Command("write R from flags or from hwloc", "r.encode"),
    "decode": Command("print counts, ranks or hosts of R or JGF", "r.decode"),
    "merge": Command("unite resource sets", "r.merge"),
    "diff": Command("take later sets away from the first", "r.diff"),
    "intersect": Command("keep what all sets have", "r.intersect"),
    "rerank": Command("number the ranks anew", "r.rerank"),
    "convert": Command("convert between R, JGF and hwloc XML", "r.convert"),
}
_MODULE = {
    "list": Command("list the loaded modules", "module.listing"),
    "load": Command("load a module", "module.load"),
    "remove": Command("unload a module", "module.remove"),
    "reload": Command("unload a module and load it again", "module.reload"),
    "stats": Command("print a module's counters", "module.stats"),
}
_TOP = Group(
    "A hierarchical resource manager for clusters.",
    "fluxres start --size 4 fluxres resource list",
    {
        "start": Command("start an instance on this machine", "start"),
        "broker": Command("run this node's broker of a system instance", "broker"),
        "join": Command("add this node to a running instance", "join"),
        "keygen": Command("write a CURVE key for a system instance", "keygen"),
        "shutdown": Command("end the instance", "shutdown"),
        "resource": Group(
            "see and drain resources", "fluxres resource drain 1 bad fan", {**_RESOURCE}
        ),
        "R": Group("work on R and JGF files", "fluxres R encode -H 'n[0-3]' -c 0-7", {**_R}),
        "run": Command("run a job, and show its output", "job.run"),
        "submit": Command("queue jobs", "job.submit"),
        "alloc": Command("start a child instance on an allocation", "job.alloc"),
        "jobs": Command("list jobs", "job.listing"),
        "cancel": Command("cancel jobs", "job.cancel"),
        "pool": Group(
            "share licences and lab hardware",
            "fluxres pool hold board -- ./flash.sh",
            {
                "list": Command("show each pool's supply, holders and queue", "pool.listing"),
                "set": Command("change a pool's size", "pool.resize"),
                "hold": Command("run a command under a lease", "pool.hold"),
                "drain": Command("take named items out of service", "pool.drain"),
                "undrain": Command("put named items back into service", "pool.undrain"),
            },
        ),
        "top": Command("watch nodes, drains, pools and jobs live", "top"),
        "sched": Group(
            "see and replace the scheduler",
            "fluxres sched use topo",
            {
                "status": Command("say which scheduler runs", "sched.status"),
                "use": Command("replace the scheduler", "sched.use"),
            },
        ),
        "hostlist": Command("expand, fold and combine host lists", "hostlist"),
        "config": Group(
            "check a configuration, or apply it",
            "fluxres config check site.toml",
            {
                "check": Command("say what a configuration would give", "config.check"),
                "reload": Command("apply the edited files to the instance", "config.reload"),
            },
        ),
        "store": Group(
            "look after a state folder",
            "fluxres store backup /backup/fluxres",
            {
                "backup": Command(
                    "copy the stores, while the instance runs or not", "store.backup"
                ),
                "check": Command("read the stores through, and name any damage", "store.check"),
                "recover": Command("save what is left of damaged stores", "store.recover"),
            },
        ),
        "completion": Command("print a script that completes commands in your shell", "completion"),
        "getattr": Command("print a broker's attributes", "getattr"),
        "ping": Command("time round trips to a rank or a service", "ping"),
        "dmesg": Command("show a broker's log", "dmesg"),
        "overlay": Group(
            "see the tree of brokers",
            "fluxres overlay status",
            {"status": Command("draw the tree, with each rank's health", "overlay")},
        ),
        "module": Group("manage a broker's modules", "fluxres module reload resource", {**_MODULE}),
    },
)


def main() -> int:
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch("fluxres", _TOP, sys.argv[1:])
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, OSError, UsageError) as error:
        if isinstance(error, OSError):  # Or Python would try stdout again as it exits.
            _flush_or_discard()
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        print(f"fluxres: {inert(describe(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return status


def _fill_closed_streams() -> None:
    """Or a socket would take a closed descriptor's number, and get what is meant for a terminal."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
        name = ("stdin", "stdout", "stderr")[fd]
        setattr(sys, name, open(fd, "w" if fd else "r", closefd=False))  # noqa: SIM115
    os.close(fd)


def _flush_or_discard() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(name: str, entry: Command | Group, words: list[str]) -> int:
    if isinstance(entry, Command):
        command = importlib.import_module(f"fluxres.cli.{entry.file}")
        parser = Parser(name, command.__doc__ or "", command.EXAMPLE)
        command.configure(parser)
        return int(command.run(parser.read(words)) or 0)
    word = words[0].strip() if words else ""
    if word == "help" and len(words) > 1:
        return _dispatch(name, entry, [*words[1:], "--help"])
    if word in ("-h", "--help", "help"):
        _print_help(name, entry)
        return 0
    if entry is _TOP and word in ("-V", "--version", "version"):
        print(f"fluxres {fluxres.__version__}")
        return 0
    for key, member in entry.members.items():
        if key.lower() == word.lower():
            return _dispatch(f"{name} {key}", member, words[1:])
    import difflib

    nearest = difflib.get_close_matches(word[:80], entry.members, n=1)
    raise UsageError(
        (f"no command {quote(word)}" if word else "a command is needed")
        + (f": did you mean '{nearest[0]}'? Use" if nearest else ": use")
        + f" one of {', '.join(entry.members)} (see '{name} --help')"
    )


def _print_help(name: str, group: Group) -> None:
    summary = f"{group.summary[0].upper()}{group.summary[1:].rstrip('.')}."
    print(f"usage: {name} COMMAND [ARGUMENTS]\n\n{summary}\n\ncommands:")
    for key, member in group.members.items():
        print(f"  {key:<12} {member.summary}")
    print(f"\nEach command has --help.\n\nexample:\n  {group.example}")
