"""Run a command on nodes, a few at a time, without harming a job. With no TARGETS, show progress.

Each node is drained and waited for. It runs COMMAND as the instance's owner, and is back in service
once it is online, verified and healthy. Idle nodes go first, and rank 0 last. The first failure
stops the roll, and that node stays drained. The roll goes on if this command is interrupted.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import first_response
from fluxres.cli.output import print_json
from fluxres.cli.resource import rolling
from fluxres.cli.resource.groups import add_groups, ask_targets, names_groups
from fluxres.cli.users import sudo_user
from fluxres.client import Client

EXAMPLE = """\
fluxres resource roll 'n[1-64]' --max 10% -- sudo dnf -y upgrade
fluxres resource roll --under rack3 --restart -- sudo systemctl restart fluxres
fluxres resource roll --pause"""

NOTES = """\
There is one roll at a time. A roll that has stopped at a failure makes way for a new one. The exit
status is 0 only if the command was done on every node.

A node that is still offline when all others are done is skipped, and so is one that is removed, or
whose drain an admin overrules. A node that failed its health check before the roll stays out for
that, and does not stop the roll. If COMMAND cannot be started, the node is given back.

COMMAND has the broker's environment and working folder, with FLUXRES_URI set, and no shell reads
it. It runs at most once on each node. Guests see neither it nor its output."""

_MODES = {"pause": "paused", "resume": "active", "cancel": "canceled"}


def configure(parser: Parser) -> None:
    help = "ranks (0-3,7), hosts (n[0-3]) or all, then --, and then the command"
    parser.add_rest("words", "TARGETS COMMAND", after=1, help=help)
    add_groups(parser)
    rolling.add_flags(parser)
    parser.add("--reason TEXT", "show this in the nodes' drains", default="")
    parser.add_flag("--restart", help="COMMAND restarts the node's broker: wait for the new one")
    parser.add_flag("--pause", help="begin no more nodes, and give back those that only wait")
    parser.add_flag("--resume", help="go on after a pause or a failure")
    parser.add_flag("--cancel", help="like --pause, for good")
    parser.add_flag("-w", "--wait", help="follow the roll that is under way to its end")


def run(args: Args) -> int:
    verbs = [verb for verb in (*_MODES, "wait") if getattr(args, verb)]
    terms = args.max, args.deadline, args.timeout, args.reason, args.restart, args.dry_run
    if args.words or names_groups(args) or any(terms):
        if verbs:
            raise UsageError(f"--{verbs[0]} is for the roll that has begun: give it alone")
        return _start(args)
    if len(modes := [_MODES[verb] for verb in verbs if verb in _MODES]) > 1:
        raise UsageError(f"--{verbs[0]} is not allowed with --{verbs[1]}: give one of them")
    with Client() as client:
        if modes:
            roll = client.rpc("resource.roll-steer", {"mode": modes[0]} | sudo_user())
        else:
            with client.stream("resource.roll-watch") as stream:
                roll = first_response(stream)
        if args.wait or (args.resume and not args.detach):
            return rolling.follow(client, roll, as_json=args.json)
    (print_json if args.json else rolling.show)(roll)
    return 0


def _start(args: Args) -> int:
    command = args.words if names_groups(args) else args.words[1:]
    if not command or not args.is_verbatim:
        raise UsageError("name the nodes, then --, then the command: n[0-3] -- ./upgrade")
    with Client() as client:
        targets = ask_targets(args) or args.words[0]
        work = {"command": command, "restarts": args.restart}
        return rolling.start(client, args, targets, args.reason, work)
