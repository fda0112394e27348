"""Print the ids of your jobs whose names match a regular expression. With none, the status is 1.

A word such as 12..20 is a range of ids. Write name:PATTERN for a pattern that looks like one.
"""

import os
import re

from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.cli.job import filters
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import InputError, quote
from fluxres.model.jobid import MAX_ID, parse_job_id
from fluxres.wire.message import Json

EXAMPLE = "fluxres pgrep '^fit'\nfluxres pgrep -a -f failed 12..20"


def add_expression(parser: Parser) -> None:
    add = parser.add
    add("expression PATTERN", "a pattern for the name, a range of ids, or both", nargs="+")
    filters.add_user(parser)
    parser.add_argument("-A", action="store_const", const=None, dest="user", help="every user's")
    parser.set_defaults(user=os.getuid())
    filters.add_states(parser)
    filters.add_queues(parser)
    add("-c --count N", "only the newest N that match", type=whole_number(0), dest="most")
    add("--max-entries N", "search only the newest N jobs", type=whole_number(0), dest="count")


def configure(parser: Parser) -> None:
    add_expression(parser)
    parser.add_flag("-a", "--all", help="the jobs that have ended too")
    parser.add("-o --format FORMAT", "as for 'fluxres jobs'; or full")
    parser.add_no_header()


def run(args: Args) -> int:
    with JobClient() as client:
        rows = matching(client, args)
        if args.format is None:
            print("".join(f"{row['id']}\n" for row in rows), end="")
        else:
            from fluxres.cli.job.formats import PGREP_FORMATS, print_jobs, template_for

            if (template := template_for(args.format, None, PGREP_FORMATS)) is None:
                return 0
            header = bool(rows) and not args.no_header and args.format != "default"
            print_jobs(client.broker, template, rows, header=header)
    return int(not rows)


def matching(client: JobClient, args: Args, **query: object) -> list[Json]:
    """The newest come first."""
    patterns, first, last = [], 0, MAX_ID
    for word in args.expression:
        if span := _range(word):
            first, last = max(first, span[0]), min(last, span[1])
            continue
        try:
            patterns.append(re.compile(word.removeprefix("name:")))
        except re.error as error:
            raise UsageError(f"{quote(word)} is not a regular expression: {error}") from None
    found = [
        row
        for rows in filters.pages(client.broker, args, [], **query)
        for row in rows
        if first <= row["id"] <= last and all(p.search(row["name"]) for p in patterns)
    ]
    return found[::-1][: args.most or None]


def _range(word: str) -> tuple[int, int] | None:
    first, _, last = word.partition("..")
    try:
        return parse_job_id(first), parse_job_id(last)
    except InputError:
        return None
