"""Say which scheduler runs, and as which process. The default one starts with the first job."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json
from fluxres.model.errors import inert

EXAMPLE = "fluxres sched status"


def configure(parser: Parser) -> None:
    parser.add_json()


def run(args: Args) -> None:
    status = ask("job-manager.sched-status")
    if args.json:
        print_json(status)
        return
    parts = [f"{status['name'] or 'default scheduler'}: {status['failure'] or status['state']}"]
    parts += [f"{key} {status[key]}" for key in ("pid", "restarts") if status[key]]
    print(inert(", ".join(parts)))
