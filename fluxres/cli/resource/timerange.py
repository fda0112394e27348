"""--since and --until, which `history` and `report` share."""

from fluxres.cli.arguments import Args, Parser, UsageError, past_time

MAX_ROWS = 100_000


def add_time_range(parser: Parser, since_help: str) -> None:
    parser.add("--since TIME", since_help, type=past_time)
    parser.add("--until TIME", "default: now", type=past_time)


def time_range(args: Args) -> dict[str, float | None]:
    if None not in (args.since, args.until) and args.since > args.until:
        raise UsageError("--since is later than --until: swap them")
    return {"since": args.since, "until": args.until}
