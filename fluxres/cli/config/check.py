"""Read a configuration as 'fluxres start' would, and say what it gives. Nothing is started."""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, add_site, whole_number
from fluxres.cli.output import counts_json, counts_line, memory_range, print_json, print_table, warn
from fluxres.config.site import Site, load_site
from fluxres.config.unused import now_in_effect
from fluxres.model import rankmap
from fluxres.model.errors import inert
from fluxres.model.hosttext import MAX_PARTS
from fluxres.model.rformat import encode_r
from fluxres.model.sources import known_ranks

EXAMPLE = "fluxres config check site.toml\nfluxres config check --conf resource.jgf=graph.json"
NOTES = """
It reads the config as `fluxres start` would, with the same warnings and faults. Ranks that would
need a probe are shown as `probe`, and not counted. Excluded ranks are counted.

The graph is that of resource.jgf, else of resource.scheduling, else R's own. Ranks beyond the
configured hosts, up to --size, take this machine's name. Two host names that differ only in letter
case are refused, as is a relative path that fits two different files.
"""


def configure(parser: Parser) -> None:
    parser.add("path PATH", "a TOML file, or a folder", nargs="?", type=arguments.path)
    parser.add("--config PATH", "the same, as 'start' takes it", type=arguments.path)
    parser.add(
        "-s --size N",
        "the number of brokers (default: 1)",
        type=whole_number(1, MAX_PARTS),
        default=1,
    )
    add_site(parser)
    parser.add_flag("--simulate", help="check for 'start --simulate'")
    parser.add_json()


def run(args: Args) -> None:
    if (args.path and args.config) or not (args.path or args.config or args.conf):
        raise UsageError("name one TOML file or folder, or give --conf KEY=VALUE")
    site = load_site(
        args.path or args.config,
        args.conf,
        size=args.size,
        hosts=args.hosts,
        hwloc_xml=args.hwloc_xml,
        simulate=args.simulate,
    )
    given = site.merged.given
    known = given.select(known_ranks(given))
    for warning in site.warnings:
        warn(warning)
    if args.json:
        print_json(
            counts_json(known)
            | {
                "unknown": str(given.ranks - known.ranks),
                "excluded": str(site.excluded),
                "sources": [{"kind": s.kind, "origin": s.origin} for s in site.merged.sources],
                "verify": site.verify and site.verify._asdict(),
                "now_in_effect": now_in_effect(site.config),
                "warnings": site.warnings,
                "R": encode_r(known),
            }
        )
        return
    print(counts_line(known) if known.ranks else "no cores are configured: hwloc will be asked")
    _print_groups(site)
    for source in site.merged.sources:
        print(inert(f"source: {source}, {source.resources.nnodes} nodes"))
    if site.excluded:
        print(f"excluded: {given.nodes.hosts_of(site.excluded)}")
    modes = site.verify and "core {}, gpu {}, memory {}".format(*site.verify)
    names = ", hostname strict" if site.verify and site.verify.hostname == "strict" else ""
    print(f"verify: {modes or 'off'}{names}")
    if "" not in site.policy.queues:
        rule = (
            "a job that names none may use any node"
            if site.policy.outside
            else "each job must name one"
        )
        default = site.policy.default_queue or f"none, so {rule}"
        print(inert(f"queues: {', '.join(site.policy.queues)}; the default is {default}"))
    if keys := now_in_effect(site.config):
        tables = dict.fromkeys(f"[{key.partition('.')[0]}]" for key in keys)
        print(f"in effect, though 0.1.0 ignored them: {', '.join(tables)}; --json lists the keys")


def _print_groups(site: Site) -> None:
    """Print one row for each group of nodes with the same cores, GPUs and properties."""
    given = site.merged.given
    rows = []
    groups = list(rankmap.cross(given.ranks_by_ids(), given.ranks_by_properties()))
    groups.sort(key=lambda group: group[2].first)
    for (ids, names, ranks), part in zip(groups, given.split(g[2] for g in groups), strict=True):
        cores, gpus = ids or ("", "")
        cells = [cores or "probe", gpus, memory_range(part), ",".join(names or ())]
        rows.append([ranks, *(cell or "-" for cell in cells), part.hosts])
    titles = ["RANKS", "CORES", "GPUS", "MEMORY", "PROPERTIES", "NODELIST"]
    print_table(titles, rows)
