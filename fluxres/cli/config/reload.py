"""Have rank 0 read its config again, and apply all of it or none.

Excludes, properties, hosts and their resources, pools, the health check, the scheduler and the
retention can change while the instance runs. A change to any other key is refused.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.changes import print_changes
from fluxres.cli.output import print_json, warn
from fluxres.client import Client

EXAMPLE = "fluxres config reload --dry-run\nfluxres config reload"
NOTES = """
`systemctl reload fluxres` runs this with --follower-noop. Jobs on a newly excluded node go on.
bootstrap.hosts may change only at its end, since a host's place there is its rank. If no host would
stay, the reload needs --force.

Nodes that came by `fluxres join` stay, and removed ones stay out. Other ranks keep the config that
they started with. A nested instance cannot be reloaded.
"""


def configure(parser: Parser) -> None:
    parser.add_flag("--dry-run", help="say what would change, and change nothing")
    parser.add_flag("-f", "--force", help="go on even if that harms jobs, or removes every host")
    parser.add_flag("--follower-noop", help="do nothing unless this is rank 0 (for systemd)")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        if args.follower_noop and client.attribute("rank") != "0":
            return
        reply = client.rpc("config.reload", {"dry_run": args.dry_run, "force": args.force})
    for warning in reply["warnings"]:
        warn(warning)
    if args.json:
        print_json(reply)
    else:
        print_changes(reply, dry_run=args.dry_run, otherwise="no key or host has changed")
