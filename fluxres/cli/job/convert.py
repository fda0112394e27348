"""Print jobs' ids in another form of RFC 19. Without ID, they are read from stdin."""

import sys

from fluxres.cli.arguments import Args, Parser, one_of
from fluxres.model.jobid import ID_FORMS, parse_job_id

EXAMPLE = "fluxres job id ƒD\nfluxres job id --to f58 12"


def configure(parser: Parser) -> None:
    parser.add("ids ID", "in any form", nargs="*")
    parser.add("-t --to FORM", ", ".join(ID_FORMS), type=one_of(ID_FORMS), default="dec")


def run(args: Args) -> None:
    for job_id in [parse_job_id(text) for text in args.ids or sys.stdin.read().split()]:
        print(ID_FORMS[args.to](job_id))
