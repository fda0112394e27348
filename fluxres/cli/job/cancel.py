"""Cancel jobs. Running tasks get SIGTERM, and SIGKILL 2 s later. One bad id cancels none."""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job.listing import add_ids, ids_of
from fluxres.cli.output import print_json
from fluxres.client import Client

EXAMPLE = "fluxres cancel 12 15-20\nfluxres cancel --all"


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("--all", help="every job that is queued or running")
    parser.add_json()


def run(args: Args) -> None:
    if bool(args.ids) == args.all:
        raise UsageError("name the jobs by their ids, or give --all")
    ids = ids_of(args)
    with Client() as client:
        reply = client.rpc("job-manager.cancel", {"ids": ids, "all": args.all})
    if args.json:
        print_json(reply)
