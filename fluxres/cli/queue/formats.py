"""Prints queues in a format of flux-queue(1)."""

import math
from collections.abc import Iterator

from fluxres.cli.formatconfig import Format, FormatConfig
from fluxres.cli.formatfield import Escape
from fluxres.cli.output import in_color
from fluxres.cli.template import Template
from fluxres.client import Client
from fluxres.model.hostlist import Hostlist
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.setops import difference
from fluxres.wire.message import Json

_SIZES = ("nnodes", "ncores", "ngpus")
_STATE = "?:{queuem:<8.8} {color_enabled}{enabled:>2}{color_off} "
_STATE += "{color_started}{started:>2}{color_off} "
_TIMES = _STATE + "{defaults.timelimit!F:>8} {limits.timelimit!F:>8} "
_NODES = {"all": 6, "up": 10, "down": 10, "allocated": 11, "free": 10}  # With their widths.
_FORMATS = {
    "default": Format(
        "The sizes that jobs can have",
        _TIMES + " ".join(f"{{limits.range.effective.{size}:>10}}" for size in _SIZES),
    ),
    "policy": Format(
        "The sizes that the policy allows",
        _TIMES + " ".join(f"{{limits.range.{size}:>10}}" for size in _SIZES),
    ),
    "nodes": Format(
        "Nodes by state",
        _STATE + " ".join(f"{{resources.{s}.nnodes:>{width}}}" for s, width in _NODES.items()),
    ),
}
_HEADINGS = {
    "queue": "QUEUE",
    "queuem": "QUEUE",
    "submission": "SUBMIT",
    "scheduling": "SCHED",
    "enabled": "EN",
    "enabled.ascii": "EN",
    "started": "ST",
    "started.ascii": "ST",
    "color_enabled": "",
    "color_started": "",
    "color_off": "",
    "defaults.timelimit": "TDEFAULT",
    "limits.timelimit": "TLIMIT",
    **{f"limits.{kind}.{n}": n.upper() for kind in ("range", "range.effective") for n in _SIZES},
    **{f"limits.{end}.{n}": f"{end}{n[1:]}".upper() for end in ("min", "max") for n in _SIZES},
    **{
        f"resources.{state}.{size}": f"{size[1:]}:{state[:5]}".removesuffix(":all").upper()
        for state in _NODES
        for size in _SIZES
    },
}


def print_queues(client: Client, queues: list[Json], name: str, *, header: bool) -> None:
    if (text := FormatConfig("flux-queue", {"list": _FORMATS}, "list").choose(name)) is None:
        return
    template, status = Template(text, _HEADINGS), client.rpc("resource.sched-status")
    sets = {state: decode_r(status[state]) for state in ("all", "down", "allocated")}
    sets["up"] = difference(sets["all"], sets["down"])
    sets["free"] = difference(sets["up"], sets["allocated"])
    template.print([dict(_fields(queue, sets)) for queue in queues], header=header)


def _color(code: str) -> object:
    return Escape(code) if in_color("auto") else ""


def _fields(queue: Json, sets: dict[str, ResourceSet]) -> Iterator[tuple[str, object]]:
    name = queue["name"]
    yield from {"queue": name, "queuem": name + "*" * bool(name and queue["is_default"])}.items()
    yield "submission", "enabled" if queue["enable"] else "disabled"
    yield "scheduling", "started" if queue["start"] else "stopped"
    for key, is_on in [("enabled", queue["enable"]), ("started", queue["start"])]:
        yield from {key: "✔" if is_on else "✗", f"{key}.ascii": "y" if is_on else "n"}.items()
        yield f"color_{key}", _color("01;32" if is_on else "01;31")
    yield "color_off", _color("0;0")
    yield "defaults.timelimit", queue["default_duration_s"] or math.inf
    yield "limits.timelimit", queue["max_duration_s"] or math.inf
    ranks = sets["all"].nodes.ranks_of(Hostlist.parse(queue["nodelist"]))
    for size in _SIZES:
        counts = {state: getattr(one.select(ranks), size) for state, one in sets.items()}
        yield from ((f"resources.{state}.{size}", count) for state, count in counts.items())
        least, most = queue["least"].get(size, 0), queue["most"].get(size, math.inf)
        yield from {f"limits.min.{size}": least, f"limits.max.{size}": most}.items()
        yield f"limits.range.{size}", f"{least}-{most}"
        yield f"limits.range.effective.{size}", f"{least}-{min(most, counts['all'])}"
