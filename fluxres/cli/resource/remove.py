"""Take nodes out of the instance for good. Their jobs fail, and their brokers are stopped.

They stay out across restarts. 'fluxres resource reload', with a file that has them, undoes it.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json
from fluxres.client import Client

EXAMPLE = "fluxres resource remove n4 sent back to the vendor"


def configure(parser: Parser) -> None:
    parser.add_rest(
        "words", "TARGETS [REASON]", after=1, help="ranks or hosts, and then the reason"
    )
    parser.add_json()


def run(args: Args) -> None:
    if not args.words:
        raise UsageError("TARGETS is needed: name ranks, such as 0-3, or hosts, such as n[0-3]")
    with Client() as client:
        request = {"targets": args.words[0], "reason": " ".join(args.words[1:])}
        reply = client.rpc("resource.remove", request)
    if args.json:
        print_json(reply)
