"""Have rank 0 read its config again, and apply all of it or none.

Excludes, properties, hosts and their resources, pools, the health check and the retention can
change while the instance runs. A change to any other key is refused.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json, warn
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres config reload --dry-run\nfluxres config reload"


def configure(parser: Parser) -> None:
    parser.add_flag("--dry-run", help="say what would change, and change nothing")
    parser.add_flag("-f", "--force", help="remove hosts even if they have jobs, or all of them")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        reply = client.rpc("config.reload", {"dry_run": args.dry_run, "force": args.force})
    for warning in reply["warnings"]:
        warn(warning)
    if args.json:
        print_json(reply)
        return
    lines = [f"keys: {', '.join(reply['keys'])}"] if reply["keys"] else []
    lines += [f"{change}: {hosts}" for change, hosts in reply["hosts"].items()]
    head = "would apply" if args.dry_run else "applied"
    print(
        *map(
            inert,
            [head, *(f"  {line}" for line in lines)] if lines else ["no key or host has changed"],
        ),
        sep="\n",
    )
