"""Keep notes with a job, which 'jobs -o' shows as {user.KEY}. The value null removes one."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.job.ids import add_id
from fluxres.client.jobs.options import key_and_value
from fluxres.wire.message import Json

EXAMPLE = "fluxres job memo $FLUXRES_JOB_ID step=3"


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add("notes KEY=VALUE", "VALUE is JSON, else text", nargs="+")
    parser.add_flag("--volatile", help="taken as in Flux; the notes are stored all the same")


def run(args: Args) -> None:
    memo: Json = {}
    for key, value in map(key_and_value, args.notes):
        *parents, last = key.split(".")
        table = memo
        for name in parents:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        table[last] = value
    ask("job-manager.memo", {"id": args.id, "memo": memo})
