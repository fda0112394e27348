"""Show which version of fluxres each broker runs, such as during a rolling upgrade."""

import errno

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import brokers
from fluxres.cli.output import print_json, print_table
from fluxres.client import Client
from fluxres.model.idset import IdSet

EXAMPLE = "fluxres overlay versions"


def configure(parser: Parser) -> None:
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        nodes, status = brokers(client), client.rpc("overlay.status", rank=0)
    if "versions" not in status:
        raise OSError(errno.ENOSYS, "rank 0 is too old to know the versions: upgrade it first")
    versions = {name: IdSet.parse(ranks) for name, ranks in sorted(status["versions"].items())}
    unreached = nodes.ranks - IdSet.union_of(versions.values())
    if args.json:
        print_json({"versions": status["versions"], "unreached": str(unreached)})
        return
    rows = [
        (name, ranks, nodes.hosts_of(ranks).unique())
        for name, ranks in [*versions.items(), ("out of reach", unreached)]
        if ranks
    ]
    print_table(["VERSION", "RANKS", "NODELIST"], rows, header=not args.no_header)
