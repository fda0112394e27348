"""Show each pool's supply, who holds it, and how many wait."""

import time

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import Column, print_json, print_table
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, brief
from fluxres.model.pools import no_such_pool
from fluxres.wire.message import Json

EXAMPLE = "fluxres pool list\nfluxres pool list --leases board"
NOTES = """
An item that a provider has lent is renewed before it is granted again. If it cannot be renewed, its
job goes on for the provider's ttl. A release that fails is tried again for as long, and then dmesg
names the claim. Nothing new is borrowed meanwhile. A lent item that is drained is kept while jobs
wait, so that the service lends another.

Items stay lent across a restart of rank 0, and after a config reload the new calls renew and
release them. At a shutdown, jobs on lent items are ended and the items are given back. What takes
over 5 s is given back at the next start.

A config reload may add, change and remove pools. Leases stay until they are released, and waiters
that can never be served fail. While the store's disk is full, nothing is granted.
"""

_COUNTS = ("size", "usable", "held", "waiting")
_POOLS = (Column("POOL", 10), *(Column(key.upper(), right=True) for key in _COUNTS), Column("INFO"))
_LEASES = (
    Column("POOL", 10),
    Column("FENCE", right=True),
    Column("TIME", 8, right=True),
    Column("ITEMS", 10),
    "HOLDER",
)


def configure(parser: Parser) -> None:
    parser.add("names POOL", "only these pools", nargs="*")
    parser.add_flag("-l", "--leases", help="a line for each lease")
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    pools = ask("pool.list")["pools"]
    spelled = {name.lower(): name for name in pools}
    for name in args.names:
        if name.strip().lower() not in spelled:
            raise InputError(no_such_pool(name, pools))
    names = [spelled[name.strip().lower()] for name in args.names] or pools
    pools = {name: pools[name] for name in names}
    if args.json:
        print_json({"pools": pools})
    elif args.leases:
        rows = [_lease(name, lease) for name, pool in pools.items() for lease in pool["leases"]]
        print_table(_LEASES, rows, header=not args.no_header)
    else:
        rows = [[name, *map(pool.get, _COUNTS), _info(pool)] for name, pool in pools.items()]
        print_table(_POOLS, rows, header=not args.no_header)


def _lease(name: str, lease: Json) -> list[object]:
    held_s = round(max(0, time.time() - lease["t_grant"]), 1)
    holder = lease["holder"] + (f" ({lease['lost']})" if "lost" in lease else "")
    return [name, lease["fence"], format_duration(held_s), brief(",".join(lease["items"])), holder]


def _info(pool: Json) -> str:
    drains = (f"{item} ({why})" if why else item for item, why in pool.get("drained", {}).items())
    parts = {
        "error: ": pool.get("error", ""),
        "drained: ": brief(", ".join(drains), 200),
        "held by ": brief(", ".join(lease["holder"] for lease in pool["leases"])),
    }
    return "; ".join(label + text for label, text in parts.items() if text)
