"""Move a queued job ahead or back. Of two jobs, the one with the higher urgency starts first."""

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.cli.instance import ask
from fluxres.cli.job.ids import add_id
from fluxres.cli.output import tell
from fluxres.client.jobs.options import urgency

EXAMPLE = "fluxres job urgency 12 expedite"


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add("urgency N", "0 to 31; or hold, default or expedite", type=typed(urgency))
    parser.add_flag("-v", "--verbose", help="say what it was before")


def run(args: Args) -> None:
    reply = ask("job-manager.urgency", {"id": args.id, "urgency": args.urgency})
    if args.verbose:
        tell(f"the old urgency was {reply['old_urgency']}")
