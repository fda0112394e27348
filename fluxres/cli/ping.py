"""Time round trips to a rank, a host, a service, or a service on a rank (RANK!SERVICE)."""

import itertools
import time

from fluxres.cli.arguments import Args, Parser, duration, whole_number
from fluxres.cli.instance import brokers, rank_of
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.errors import inert
from fluxres.wire.limits import MAX_REQUEST_BYTES

EXAMPLE = "fluxres ping -c 3 1\nfluxres ping -c 1 '3!resource'"

_MAX_INTERVAL_S = 86400.0


def configure(parser: Parser) -> None:
    parser.add("target TARGET", "RANK, HOST, SERVICE or RANK!SERVICE")
    parser.add("-c --count N", "stop after N (default: never)", type=whole_number(1))
    parser.add("-i --interval TIME", "default: 1s", type=duration, default=1.0)
    parser.add(
        "-p --pad BYTES",
        "add this much payload",
        type=whole_number(0, MAX_REQUEST_BYTES),
        default=0,
    )
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        where, bang, service = args.target.strip().rpartition("!")
        if not bang and (service.isdigit() or service in brokers(client).hosts):
            where, service = service, "broker"
        rank = rank_of(client, where or args.rank)
        for seq in range(args.count) if args.count else itertools.count():
            time.sleep(min(args.interval, _MAX_INTERVAL_S) if seq else 0)
            start = time.perf_counter()
            reply = client.rpc(f"{service}.ping", {"seq": seq, "pad": "p" * args.pad}, rank=rank)
            time_ms = (time.perf_counter() - start) * 1000
            reached, route = reply.get("rank", "?"), reply.get("route", "")
            if args.json:
                print_json({"seq": seq, "rank": reached, "route": route, "time_ms": time_ms})
            else:
                line = f"{reached}!{service}.ping pad={args.pad} seq={seq} time={time_ms:.3f} ms"
                print(inert(f"{line} ({route})"), flush=True)
