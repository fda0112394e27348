"""Start a tree of brokers, run COMMAND in it, and exit with COMMAND's status.

The brokers run on this machine, or under mpiexec or srun, one in each task.

Without COMMAND, a terminal gets a shell. Otherwise the instance prints its FLUXRES_URI, and runs
until 'fluxres shutdown' or a signal. No process or socket is left behind, however it ends.
"""

import contextlib
import os
import resource
import socket
import sys

from fluxres.broker import loader, rc
from fluxres.broker.launch.command import Command
from fluxres.broker.launch.folders import default_statedir
from fluxres.broker.launch.pmi import Pmi, refuse_bare_srun
from fluxres.broker.launch.rendezvous import meet
from fluxres.broker.launch.start import run_instance
from fluxres.broker.overlay.endpoints import Endpoints, configured_endpoints
from fluxres.broker.settings import Settings
from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, add_site, scheduler, whole_number
from fluxres.cli.output import warn
from fluxres.config.bootstrap import Bootstrap
from fluxres.config.site import site_of
from fluxres.config.table import Config, load_config
from fluxres.config.tree import CUSTOM, DEFAULT_TREE, Tree, tree_of
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist

MAX_SIZE = 4096

EXAMPLE = """\
fluxres start --size 4 fluxres resource info
fluxres start --size 4 --hosts 'n[0-3]' --statedir state
mpiexec -n 16 fluxres start ./workflow.sh
fluxres start --simulate --config site.toml fluxres resource list"""
NOTES = """
Without --hosts, ranks take the configured names, or else this machine's. Configured hosts beyond
--size are offline. If the quorum has not joined after broker.quorum-timeout, the start fails and
names the missing ranks.

The instance ends with its command, with `fluxres shutdown`, on a signal, or with rank 0. The death
of another rank does not end it. A terminal's Ctrl-C goes to the command alone. Any other signal is
passed to the command, which has 5 s before SIGHUP, and one more before SIGKILL.

Under a launcher, each broker makes a CURVE key of its own, and only public keys cross the launcher.
The other ranks exit with 0 even if their broker dies, so that the launcher does not end the rest.
If a whole node dies, the launcher decides.

With --config on a host that [bootstrap] names, and with no --size, --hosts or --simulate, this runs
that host's broker. Otherwise it takes only the names from that table.
"""


def configure(parser: Parser) -> None:
    parser.add(
        "-s --size --test-size N",
        "the number of brokers (default: 1, or one for each task of mpiexec or srun)",
        type=whole_number(1, MAX_SIZE),
    )
    parser.add(
        "--fanout K",
        f"the children of each broker (default: tbon.topo's, or {DEFAULT_TREE.k})",
        type=whole_number(1),
    )
    parser.add("--config PATH", "a TOML file, or a folder of them", type=arguments.path)
    add_site(parser)
    parser.add(
        "--statedir DIR",
        "keep drains and the eventlog here, for the next start",
        type=arguments.path,
    )
    parser.add(
        "--quorum N",
        "run COMMAND once this many ranks have joined (default: all)",
        type=whole_number(1),
    )
    add_sched(parser)
    add_renumber(parser)
    parser.add_flag("--simulate", help="one broker, and every configured rank counts as online")
    parser.add_rest("command", "COMMAND", help="what to run, with its arguments")


def add_sched(parser: Parser) -> None:
    parser.add(
        "--sched NAME",
        "fcfs, backfill (default), topo, a plugin's name, a .py file, flux:NAME, or none",
        type=scheduler,
    )


def add_renumber(parser: Parser) -> None:
    parser.add_flag(
        "--renumber",
        help="start rank 0 even if [bootstrap] takes ranks from brokers that may be running",
    )


def run(args: Args) -> int:
    config = load_config(args.config, args.conf)
    size, hosts, endpoints = args.size or 1, args.hosts, None
    tree = Tree("kary", args.fanout) if args.fanout else tree_of(config)
    if args.size is None and not args.simulate:
        endpoints, met = _one_of_many(config, tree, args)
        size, hosts = len(met) or 1, hosts or met or None
    if hosts is not None and len(hosts) < size:
        raise UsageError(
            f"--hosts '{brief(hosts)}' names {len(hosts)} of the {size} ranks: "
            "give one name for each"
        )
    if (
        quorum := args.quorum or (1 if endpoints and endpoints.is_system_instance else size)
    ) > size:
        raise UsageError(f"--quorum {quorum} is more than --size {size}: lower it, or leave it out")
    site = site_of(
        config,
        size=size,
        hosts=hosts,
        hwloc_xml=args.hwloc_xml,
        simulate=args.simulate,
        only_rank=endpoints.rank if endpoints else None,
        forks_ranks=endpoints is None,
    )
    if site.simulate and size > 1:
        raise UsageError("--simulate and [fake-resources] run one broker: leave out --size")
    endpoints = endpoints and endpoints._replace(host=site.nodes.host_of(endpoints.rank))
    if endpoints and endpoints.is_system_instance:
        tree = tree_of(config, CUSTOM)
        if args.fanout and args.fanout != tree.k:
            raise UsageError("[bootstrap] gives this host's tree: set tbon.topo, and not --fanout")
    settings = Settings(site, size, tree, quorum, statedir=args.statedir or "", endpoints=endpoints)
    return launch(settings._replace(renumber=args.renumber), args)


def _one_of_many(config: Config, tree: Tree, args: Args) -> tuple[Endpoints | None, Hostlist]:
    """This process's broker and all hosts, under a launcher or on a host of [bootstrap]."""
    if pmi := Pmi.from_environment(os.environ):
        return meet(pmi, tree, config.get("tbon.interface-hint", ""))
    if "PMIX_NAMESPACE" in os.environ:
        from fluxres.broker.launch.pmix import Pmix

        return meet(Pmix(os.environ), tree, config.get("tbon.interface-hint", ""))
    refuse_bare_srun()
    if config.get("bootstrap.hosts") and args.hosts is None:
        bootstrap = Bootstrap(config)
        if ranks := bootstrap.nodes.ranks_named(socket.gethostname()):
            return configured_endpoints(bootstrap, ranks.first), bootstrap.nodes.hosts
    return None, Hostlist()


def completed(settings: Settings, sched: str | None) -> Settings:
    """With the modules imported, the warnings told, and a system instance's state folder."""
    if not (settings.endpoints and settings.endpoints.rank):
        for warning in settings.site.warnings_for(sched):
            warn(warning)
    if (endpoints := settings.endpoints) and endpoints.is_system_instance and endpoints.rank == 0:
        statedir = settings.statedir or default_statedir(endpoints.host, settings.rundir)
        settings = settings._replace(statedir=statedir)
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    settings = settings._replace(rc=rc.read_rc(), sched=sched or "", open_files=open_files)
    # Before the fork, so that brokers share the pages, and a fault is told once. Rank 0 imports
    # what only it needs afterwards, which keeps the others small.
    loader.import_all(settings, endpoints.rank if endpoints else settings.size - 1)
    return settings


def launch(settings: Settings, args: Args, environment: dict[str, str] | None = None) -> int:
    is_rank_0 = not (settings.endpoints and settings.endpoints.rank)
    words = args.command or (_shell() if is_rank_0 else [])
    return run_instance(completed(settings, args.sched), Command(words, environment))


def _shell() -> list[str]:
    if not os.isatty(0):
        return []
    with contextlib.suppress(OSError):
        print("fluxres: this shell runs in the new instance; 'exit' ends both", file=sys.stderr)
    return [os.environ.get("SHELL") or "/bin/sh"]
