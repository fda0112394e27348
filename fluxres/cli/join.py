"""Add this node to a running instance, or bring one back, and run its broker in the foreground.

The instance is that of FLUXRES_URI, or from another machine, that of --config's [bootstrap] table.
A host that the instance has, and that is offline, gets its rank back. Any other gets a new rank.
"""

import os
import socket

from fluxres.broker.launch.join import request_rank
from fluxres.broker.launch.standalone import run_standalone
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.settings import Settings
from fluxres.cli import arguments, broker, start
from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.client import Client
from fluxres.config.keys import Keys
from fluxres.config.site import site_of
from fluxres.config.table import Config, load_config
from fluxres.config.tree import CUSTOM
from fluxres.model.hostlist import Hostlist
from fluxres.topology.xmlfile import check_xml_file

EXAMPLE = "fluxres join --host n4\nfluxres join --config /etc/fluxres/conf.d"


def configure(parser: Parser) -> None:
    parser.add("--config PATH", "the system instance's config", type=arguments.path)
    parser.add("--rank N", "ask for this rank", type=whole_number(1))
    parser.add_flag("-f", "--force", help="replace a broker that is silent, even if jobs run there")
    broker.add_node(parser)


def run(args: Args) -> None:
    if args.config is None:
        with Client() as client:
            invitation = client.rpc("overlay.invite", rank=0)
        config = load_config(None, args.conf, invitation["config"])
        keys = invitation["keys"] and Keys(*invitation["keys"])
        args.hwloc_xml = args.hwloc_xml or invitation["hwloc_xml"]
        _join(config, invitation["endpoint"], keys, args)
        return
    config = load_config(args.config, args.conf)
    bootstrap = broker.bootstrap_of(config, args.config)
    rank = broker.rank_in(bootstrap, args.host or socket.gethostname())
    if args.host is None and args.rank is not None and args.rank in bootstrap.nodes.ranks:
        rank = args.rank
    if rank == 0:
        raise UsageError("that host is rank 0: start it with 'fluxres broker', or give --host")
    endpoint, keys = bootstrap.endpoint(0, "connect"), bootstrap.keys()
    if rank is not None and args.rank in (None, rank):
        wish = {
            "host": bootstrap.nodes.host_of(rank),
            "named": True,
            "rank": rank,
            "force": args.force,
        }
        request_rank(
            _root(endpoint, keys), keys, wish, ipv6=bootstrap.ipv6
        )  # It may have been removed.
        broker.run_configured(config, bootstrap, rank, args)
    else:
        _join(config, endpoint, keys, args)


def _root(endpoint: str, keys: Keys | None) -> Peer:
    return Peer(0, endpoint, keys.public if keys else "")


def _join(config: Config, endpoint: str, keys: Keys | None, args: Args) -> None:
    root, ipv6 = _root(endpoint, keys), config.get("bootstrap.enable_ipv6", False)
    if args.hwloc_xml and not os.path.isdir(args.hwloc_xml):
        check_xml_file(args.hwloc_xml)  # Before a rank is given out.
    named = bool(args.host or (args.config and args.rank is None))
    wish = {
        "host": args.host or socket.gethostname(),
        "named": named,
        "rank": args.rank,
        "force": args.force,
    }
    place = request_rank(root, keys, wish, ipv6=ipv6)
    rank, hosts = place["rank"], Hostlist.parse(place["hostlist"])
    site = site_of(config, size=len(hosts), hosts=hosts, hwloc_xml=args.hwloc_xml, only_rank=rank)
    endpoints = Endpoints(
        rank, hosts[rank], (root,), keys=keys, ipv6=ipv6, is_system_instance=place["lasting"]
    )
    settings = Settings(
        site,
        len(hosts),
        CUSTOM,
        1,
        rundir=args.rundir or "",
        endpoints=endpoints,
        level=place["level"],
    )
    run_standalone(start.completed(settings, None))
