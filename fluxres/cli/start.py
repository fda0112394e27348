"""Start a tree of brokers on this machine, run COMMAND in it, and exit with COMMAND's status.

Without COMMAND, a terminal gets a shell. Otherwise the instance prints its FLUXRES_URI, and runs
until 'fluxres shutdown' or a signal. No process or socket is left behind, however it ends.
"""

import contextlib
import os
import resource
import sys

from fluxres.broker import rc
from fluxres.broker.launch.front import run_instance
from fluxres.broker.settings import DEFAULT_FANOUT, Settings
from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.cli.output import warn
from fluxres.config.site import load_site
from fluxres.model.errors import brief

MAX_SIZE = 4096

EXAMPLE = """\
fluxres start --size 4 fluxres resource info
fluxres start --size 4 --hosts 'n[0-3]' --statedir state
fluxres start --simulate --config site.toml fluxres resource list"""


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "-s",
        "--size",
        type=whole_number(1, MAX_SIZE),
        default=1,
        metavar="N",
        help="the number of brokers (default: 1)",
    )
    add(
        "--fanout",
        type=whole_number(1),
        default=DEFAULT_FANOUT,
        metavar="K",
        help=f"the children of each broker (default: {DEFAULT_FANOUT})",
    )
    add("--config", type=arguments.path, metavar="PATH", help="a TOML file, or a folder of them")
    arguments.add_site(parser)
    add(
        "--statedir",
        type=arguments.path,
        metavar="DIR",
        help="keep drains and the eventlog here, for the next start",
    )
    add(
        "--quorum",
        type=whole_number(1),
        metavar="N",
        help="run COMMAND once this many ranks have joined (default: all)",
    )
    add_sched(parser)
    parser.add_flag("--simulate", help="one broker, and every configured rank counts as online")
    parser.add_rest("command", "COMMAND", help="what to run, with its arguments")


def add_sched(parser: Parser) -> None:
    parser.add_argument(
        "--sched",
        type=arguments.scheduler,
        metavar="NAME",
        help="fcfs, backfill (default), topo, a plugin's name, a .py file, or none",
    )


def run(args: Args) -> int:
    size, quorum = args.size, args.quorum or args.size
    if quorum > size:
        raise UsageError(f"--quorum {quorum} is more than --size {size}: lower it, or leave it out")
    if args.hosts is not None and len(args.hosts) < size:
        raise UsageError(
            f"--hosts '{brief(args.hosts)}' names {len(args.hosts)} of the {size} ranks: "
            "give one name for each"
        )
    site = load_site(
        args.config,
        args.conf,
        size=size,
        hosts=args.hosts,
        hwloc_xml=args.hwloc_xml,
        simulate=args.simulate,
    )
    if site.simulate and size > 1:
        raise UsageError("--simulate and [fake-resources] run one broker: leave out --size")
    settings = Settings(site, size, args.fanout, quorum, statedir=args.statedir or "")
    return launch(settings, args)


def launch(settings: Settings, args: Args) -> int:
    for warning in settings.site.warnings:
        warn(warning)
    entries = rc.read_rc()
    rc.import_all(entries)
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    settings = settings._replace(rc=entries, sched=args.sched or "", open_files=open_files)
    return run_instance(settings, args.command or _shell())


def _shell() -> list[str]:
    if not os.isatty(0):
        return []
    with contextlib.suppress(OSError):
        print("fluxres: this shell runs in the new instance; 'exit' ends both", file=sys.stderr)
    return [os.environ.get("SHELL") or "/bin/sh"]
