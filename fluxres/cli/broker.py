"""Run this node's broker of a system instance, in the foreground. Nodes may start in any order.

The config's [bootstrap] table names the hosts. A signal stops this broker alone: if it is rank
0, the others wait for it, and their jobs go on. 'fluxres shutdown' stops them all.
"""

import socket

from fluxres.broker.launch.standalone import run_standalone
from fluxres.broker.overlay.endpoints import configured_endpoints
from fluxres.broker.settings import Settings
from fluxres.cli import arguments, start
from fluxres.cli.arguments import Args, Parser, add_conf, add_hwloc_xml
from fluxres.config.bootstrap import Bootstrap
from fluxres.config.site import site_of
from fluxres.config.table import Config, load_config
from fluxres.model.errors import InputError, brief, inert
from fluxres.model.idset import IdSet

EXAMPLE = (
    "fluxres broker --config /etc/fluxres/conf.d --statedir /var/lib/fluxres --rundir /run/fluxres"
)
NOTES = """
Without --statedir, rank 0's store is in $STATE_DIRECTORY, which systemd sets; else in
/var/lib/fluxres, if this user may write there; else in fluxres/HOST under $XDG_STATE_HOME or
~/.local/state. If homes are on NFS, name a local folder. For its jobs to go on, a restarted broker
must have the same --rundir.

A node whose parent is not there within a second attaches further up, and stays there until that
link ends. The ranks behind a lost router are torpid until they attach again, and offline after 30
s. A router that was paused does not count that time against its children. While ranks go on dying,
rank 0 gathers the news for up to 1.5 s.

A peer with another key is refused. So is a second broker for a live rank. After a reboot, an old
link that never closed is asked for 0.75 s, and then replaced.

Unless the instance was shut down, rank 0 refuses a config that drops or renumbers a host whose
broker was online. With --renumber those brokers exit, and their jobs fail. Use it once, also if you
stopped every broker by a signal.
"""


def configure(parser: Parser) -> None:
    parser.add("--config PATH", "a TOML file or folder", type=arguments.path, required=True)
    parser.add(
        "--statedir DIR",
        "rank 0's store (default: /var/lib/fluxres, or ~/.local/state/fluxres/HOST)",
        type=arguments.path,
    )
    add_node(parser)
    start.add_sched(parser)
    start.add_renumber(parser)


def add_node(parser: Parser) -> None:
    parser.add("--host NAME", "in place of this machine's name", type=arguments.host)
    parser.add("--rundir DIR", "the socket is DIR/local", type=arguments.path)
    add_conf(parser)
    add_hwloc_xml(parser)


def run(args: Args) -> None:
    config = load_config(args.config, args.conf)
    bootstrap, host = bootstrap_of(config, args.config), args.host or socket.gethostname()
    if (rank := rank_in(bootstrap, host)) is None:
        raise InputError(
            f"{host} is not one of bootstrap.hosts, {brief(bootstrap.nodes.hosts)}: add it there, "
            "name one with --host, or use 'fluxres join'"
        )
    run_configured(config, bootstrap, rank, args)


def bootstrap_of(config: Config, path: str) -> Bootstrap:
    if not config.get("bootstrap.hosts"):
        raise InputError(
            f"{inert(path)} has no [bootstrap] table with hosts: add one, or use 'fluxres start'"
        )
    return Bootstrap(config)


def rank_in(bootstrap: Bootstrap, host: str) -> int | None:
    ranks: IdSet = bootstrap.nodes.ranks_named(host)
    return ranks.first if ranks else None


def run_configured(config: Config, bootstrap: Bootstrap, rank: int, args: Args) -> None:
    endpoints, size = configured_endpoints(bootstrap, rank), len(bootstrap.nodes.ranks)
    site = site_of(config, size=size, hwloc_xml=args.hwloc_xml, only_rank=rank)
    statedir = getattr(args, "statedir", None) or ""
    settings = Settings(
        site, size, bootstrap.tree, 1, (), statedir, args.rundir or "", endpoints=endpoints
    )
    settings = settings._replace(renumber=getattr(args, "renumber", False))
    run_standalone(start.completed(settings, getattr(args, "sched", None)))
