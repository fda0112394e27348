"""List the jobs that are queued or running, with what each queued one waits for."""

import contextlib
import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.cli.job import filters
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.output import in_color, paint, print_json, warn
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, brief, describe
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.cli.template import Template

EXAMPLE = """\
fluxres jobs
fluxres jobs -f failed,timeout --since -2h --name 'fit*'
fluxres jobs -a -o '{id} {status} {runtime!F} {nodelist}'
fluxres jobs --recursive"""

_MAX_LEVELS = 100
_PAINTED = re.compile(r"(\033\[[0-9]+m)(.*)(\033\[0m)")
_TITLES = ["JOBID", "NAME", "STATE", "NTASKS", "NNODES", "TIME", "INFO"]
_LEAST_WIDTHS = [6, 10, 9, 6, 6, 8]


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--all", help="the jobs that have ended too")
    filters.add_filters(parser)
    add = parser.add
    add("-o --format FORMAT", "as for 'flux jobs': fields such as '{id} {status}', or a name; help")
    add("--sort KEYS", "order by these fields of -o, with a minus for descending: -t_submit")
    parser.add_flag("-R", "--recursive", "--recurse-all", help="the jobs inside batch jobs too")
    add("-L --level N", "with -R, go down only N levels", type=whole_number(0), default=_MAX_LEVELS)
    parser.add_flag("--stats", help="first count the jobs by state")
    parser.add_flag("--stats-only", help="only count them, and exit with 1 if none is active")
    parser.add_flag("-n", "--no-header", "--suppress-header", help="leave out the header")
    add(
        "-w --width N",
        "cut the lines to N characters; alone, to the terminal's width",
        nargs="?",
        const=0,
        type=whole_number(0),
    )
    parser.add_color("--color")  # -L is taken.
    add(
        "--threads N",
        "taken as in Flux; children are asked one after another",
        type=whole_number(1),
    )
    parser.add_json()


def run(args: Args) -> int:
    ids, template, args.color = ids_of(args), None, in_color(args.color)
    if args.json and (args.format or args.sort or args.stats or args.stats_only):
        raise UsageError("--json has its own keys and order: leave out -o, --sort and --stats")
    if args.format or args.sort:
        from fluxres.cli.job.formats import template_for

        if (template := template_for(args.format or "default", args.sort)) is None:
            return 0
    with Client() as client:
        if args.stats_only:
            return int(not _print_stats(client, args))
        if args.json and args.recursive:
            print_json(_nested_rows(client, args, ids, 0))
        elif args.json:
            _print_json(filters.pages(client, args, ids))
        else:
            with _cut_to(args.width):
                _print_instance(client, args, ids, template, ())
    return 0


@contextlib.contextmanager
def _cut_to(width: int | None) -> Iterator[None]:
    if width is None:
        yield
        return
    import io
    import shutil

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        yield
    width = width or shutil.get_terminal_size().columns
    for line in printed.getvalue().splitlines():
        color, text, plain = m.groups() if (m := _PAINTED.fullmatch(line)) else ("", line, "")
        print(color, text if len(text) <= width else f"{text[: width - 1]}+", plain, sep="")


def _print_instance(
    client: Client, args: Args, ids: list[int], template: "Template | None", path: tuple[int, ...]
) -> None:
    if path:
        print(f"\n{'/'.join(map(str, path))}:")
    if args.stats:
        _print_stats(client, args)
    pages, header = filters.pages(client, args, ids), not (args.no_header or path)
    if template:
        from fluxres.cli.job.formats import print_jobs

        print_jobs(
            client,
            template,
            [row for rows in pages for row in rows],
            header=header,
            color=args.color,
        )
    else:
        print_rows(pages, header=header, color=args.color)
    for job_id, child in _children(client, args, ids, len(path)):
        _print_instance(child, args, [], template, (*path, job_id))


def _nested_rows(client: Client, args: Args, ids: list[int], level: int) -> list[Json]:
    """The row of a job with a child instance has that instance's rows under `jobs`."""
    rows = {row["id"]: row for rows in filters.pages(client, args, ids) for row in rows}
    for job_id, child in _children(client, args, ids, level):
        if inner := _nested_rows(child, args, [], level + 1):
            row = rows.get(job_id) or client.rpc("job-manager.lookup", {"id": job_id})["row"]
            rows[job_id] = row | {"jobs": inner}
    return [rows[job_id] for job_id in sorted(rows)]


def _children(
    client: Client, args: Args, ids: list[int], level: int
) -> Iterator[tuple[int, Client]]:
    """Filters choose among the jobs inside, so a child is entered even if its job is left out."""
    if not args.recursive or level >= args.level:
        return
    from fluxres.cli.job.children import connect_to, uri_in

    query = {"attrs": ["annotations"], "max_entries": 0, "constraint": {"states": ["run"]}}
    jobs = [job for page in client.stream("job-list.list", query) for job in page["jobs"]]
    for job_id, uri in sorted((job["id"], uri_in(job)) for job in jobs):
        if uri and (not ids or job_id in ids):
            with contextlib.ExitStack() as closing:
                try:
                    child = closing.enter_context(connect_to(uri))
                except (OSError, InputError) as error:
                    warn(f"cannot list the jobs inside job {job_id}: {describe(error)}")
                    continue
                yield job_id, child


def _print_stats(client: Client, args: Args) -> int:
    """Returns how many jobs are active."""
    stats = client.rpc("job-list.job-stats")
    parts = [one for one in stats["queues"] if one["name"] in args.queue] if args.queue else [stats]
    counts = Counter[str]()
    for part in parts:
        counts.update(
            part["job_states"] | {key: part[key] for key in ("successful", "inactive_purged")}
        )
    running, active = counts["run"] + counts["cleanup"], counts["total"] - counts["inactive"]
    print(
        f"{running} running, {counts['successful']} completed, "
        f"{counts['inactive'] - counts['successful']} failed, {active - running} pending, "
        f"{counts['inactive_purged']} inactive purged"
    )
    return active


def _print_json(pages: Iterator[list[Json]]) -> None:
    before = "["
    for rows in pages:
        print(before, json.dumps(rows)[1:-1], sep="", end="")
        before = ", "
    print("[]" if before == "[" else "]")


def print_rows(pages: Iterable[list[Json]], *, header: bool, color: bool) -> None:
    """Each page is printed as it comes. A column widens if a later page needs that."""
    widths, lines = _LEAST_WIDTHS, [_TITLES] if header else []
    colors = [""] * len(lines)
    for rows in pages:
        now = time.time()
        colors += [filters.COLORS.get(row["state"], "") if color else "" for row in rows]
        lines += [_cells(row, now) for row in rows]
        widths = [max(w, *(len(line[at]) for line in lines)) for at, w in enumerate(widths)]
        _print_lines(lines, widths, colors)
        lines, colors = [], []
    _print_lines(lines, widths, colors)


def _print_lines(lines: list[list[str]], widths: list[int], colors: list[str]) -> None:
    layout = "{{:>{}}} {{:{}}} {{:{}}} {{:>{}}} {{:>{}}} {{:>{}}} {{}}".format(*widths)
    pairs = zip(lines, colors, strict=True)
    text = "".join(f"{paint(layout.format(*line), color, True)}\n" for line, color in pairs)
    print(text, end="", flush=True)


def _cells(row: Json, now: float) -> list[str]:
    ran_s = row["t_start"] and max(0, (row["t_end"] or now) - row["t_start"])
    info = brief(row["reason"], 300) or brief(row["nodelist"])
    if row["state"] == "queued" and row["t_estimate"]:
        info = f"starts {estimate(row['t_estimate'], now)}; {info}"
    return [
        str(row["id"]),
        brief(row["name"], 24),
        row["state"],
        str(row["ntasks"]),
        str(row["nnodes"] or "-"),
        "-" if ran_s is None else format_duration(round(ran_s, 1)),
        info,
    ]


def estimate(timestamp: float, now: float) -> str:
    if (left_s := round(timestamp - now)) < 1:
        return "soon"
    unit_s = 60 if 90 < left_s < 3600 else 1 if left_s < 3600 else 1800 if left_s < 86400 else 43200
    return f"in about {format_duration(round(left_s / unit_s) * unit_s)}"
