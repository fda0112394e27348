"""Print which ranks are up and which are down, and then each change, until the instance ends."""

import itertools
import time
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, duration, typed, whole_number
from fluxres.cli.output import print_json
from fluxres.cli.resource.groups import add_groups, ask_ranks
from fluxres.client import Client, resuming
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.pools import Supply
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

EXAMPLE = "fluxres resource monitor\nfluxres resource monitor --batch 5s --json"


def configure(parser: Parser) -> None:
    parser.add("--batch TIME", "merge the changes within TIME", type=duration, default=0.0)
    parser.add("-c --count N", "stop after N responses", type=whole_number(1))
    parser.add("--since EPOCH:SEQ", "begin with the changes since then", type=typed(_cursor))
    add_groups(parser)
    parser.add_json()


def _cursor(text: str) -> Json:
    epoch, colon, seq = text.strip().partition(":")
    if not colon:
        raise InputError("write EPOCH:SEQ, as --json gives them")
    return {"epoch": epoch, "seq": whole_number(0, 2**63)(seq)}


def _pools_and_windows(response: Json) -> list[str]:
    pools = [
        f"{name} {Supply.from_json(supply).usable}"
        for name, supply in response.get("pools", {}).items()
    ]
    windows = [
        f"{w['ranks']} {'until' if w['begun'] else 'from'} "
        + format_time(w["end" if w["begun"] else "start"])
        for w in response.get("maintenance", ())
        if "users" not in w
    ]
    return [
        f"{key} ({'; '.join(of)})" for key, of in [("pools", pools), ("maintenance", windows)] if of
    ]


def _about(ranks: IdSet, responses: Iterator[Json]) -> Iterator[Json]:
    """The responses with only these ranks, less those that are then left with no news."""

    def part(idset: str) -> str:
        return str(IdSet.parse(idset) & ranks)

    for response in responses:
        why = {cause: kept for cause, idset in response["why"].items() if (kept := part(idset))}
        response |= {"up": part(response["up"]), "down": part(response["down"]), "why": why}
        if "maintenance" in response:
            response["maintenance"] = [w for w in response["maintenance"] if part(w["ranks"])]
        if response["up"] or why or response.keys() & {"snapshot", "maintenance"}:
            yield response


def run(args: Args) -> None:
    request = {"batch": min(args.batch, 2.0**32), "since": args.since}
    with Client() as client:
        responses: Iterator[Json] = resuming(client, "resource.monitor", request)
        if ranks := ask_ranks(args):
            responses = _about(ranks, responses)
        for response in itertools.islice(responses, args.count):
            if args.json:
                print_json(response)
                continue
            why = "; ".join(f"{cause} {ranks}" for cause, ranks in response["why"].items())
            parts = [time.strftime("%H:%M:%S"), f"seq {response['seq']}:"]
            parts += [f"up {response['up']}"] if response["up"] else []
            parts += [f"down {response['down']} ({why})"] if response["down"] else []
            parts += _pools_and_windows(response)
            print(*parts, *([] if parts[2:] else ["no rank changed"]), flush=True)
