"""The modules' answers, as Prometheus's text format. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

import fluxres
from fluxres.messages.usage import WAIT_BOUNDS_S
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.reasons import public_reason
from fluxres.model.windows import Window, ranks_in
from fluxres.wire.message import Json

MAX_LABEL_CHARS = 256

# These are always there, since a rule cannot tell a series that is absent from one that is 0.
_CAUSES = ("offline", "unknown", "pending", "drained", "stopped", "torpid", "excluded")
_SOURCES = ("admin", "verify", "health", "maintenance", "parent", "sick", "roll")
_RESULTS = ("completed", "failed", "canceled", "timeout")
_SELF_DRAINS = ("check", "deaths", "jobs", "prolog")


class _Page(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(facts: Mapping[str, Json | None]) -> bytes:
    summary = facts["summary"]
    assert summary is not None
    families = [*_resources(summary), *_maintenance(summary)]
    parts = {"jobs": _jobs, "queues": _queues, "pools": _pools, "health": _health}
    for name, describe in parts.items():
        if answer := facts.get(name):
            families += describe(answer)
    if groups := facts.get("groups"):
        families += _each_group(summary, groups["groups"])
    if status := facts.get("status"):
        families += _each_node(summary, status)
    return generate_latest(_Page(families))


def _resources(summary: Json) -> Iterator[Metric]:
    yield _by("build_info", "The version of fluxres.", "version", {fluxres.__version__: 1})
    yield _one(
        "resources_complete",
        "Whether the quorum has joined and was probed. Until then, nodes may only seem down.",
        summary["complete"],
    )
    yield _one("store_failing", "Whether the last write to disk failed.", summary["store_failing"])
    yield _one("nodes", "Nodes, up or down.", _count(summary["ranks"]))
    yield _one("nodes_up", "Nodes that a scheduler may use.", _count(summary["up"]))
    yield _by(
        "nodes_down",
        "Nodes that are down. A node counts under each of its causes.",
        "cause",
        _counts(_CAUSES, summary["why"]),
    )
    why = {cause: IdSet.parse(summary["why"].get(cause, "")) for cause in _CAUSES}
    yield _one(
        "nodes_lost",
        "Nodes that are offline, and that nobody has drained or excluded.",
        len(why["offline"] - why["drained"] - why["stopped"] - why["excluded"]),
    )
    yield _by(
        "nodes_drained",
        "Nodes that are drained. A node counts under each source that drained it.",
        "source",
        _counts(_SOURCES, summary["drained_by"]),
    )
    if (oldest := summary["oldest_drain"]) is not None:
        yield _one("oldest_drain_timestamp_seconds", "When the oldest drain began.", oldest)
    yield _one("cores", "Cores of all known nodes.", summary["ncores"])
    yield _one("cores_up", "Cores of the nodes that are up.", summary["up_ncores"])
    yield _one("gpus", "GPUs of all known nodes.", summary["ngpus"])
    yield _one("gpus_up", "GPUs of the nodes that are up.", summary["up_ngpus"])
    yield _one("memory_bytes", "Memory of all known nodes.", summary["memory_bytes"])


def _maintenance(summary: Json) -> Iterator[Metric]:
    windows = [Window.from_json(entry) for entry in summary["maintenance"]]
    ahead, begun = [w for w in windows if not w.begun], [w for w in windows if w.begun]
    yield _by(
        "maintenance_nodes",
        "Nodes in maintenance windows.",
        "state",
        {"planned": len(ranks_in(ahead)), "active": len(ranks_in(begun))},
    )
    if ahead:
        start = min(window.start for window in ahead)
        yield _one("next_maintenance_timestamp_seconds", "When the next window begins.", start)


def _jobs(overview: Json) -> Iterator[Metric]:
    states = {state: overview[state] for state in ("queued", "running")}
    yield _by("jobs", "Jobs that have not ended.", "state", states)
    yield CounterMetricFamily("fluxres_jobs_submitted", "Jobs submitted.", overview["submitted"])
    yield _one("nodes_busy", "Nodes on which a job runs.", _count(overview["busy"]))


def _queues(listing: Json) -> Iterator[Metric]:
    queues = {brief(queue["name"], MAX_LABEL_CHARS): queue for queue in listing["queues"]}
    counts = (((n, state), q[state]) for n, q in queues.items() for state in ("queued", "running"))
    yield _gauge("queue_jobs", "A queue's jobs that have not ended.", ("queue", "state"), counts)
    for key, noun in (("cores", "Cores"), ("gpus", "GPUs"), ("memory_bytes", "Memory")):
        amounts = {name: queue[key] for name, queue in queues.items()}
        yield _by(f"queue_allocated_{key}", f"{noun} that a queue's jobs hold.", "queue", amounts)
    ended = CounterMetricFamily(
        "fluxres_queue_jobs_ended", "Jobs that have ended.", labels=("queue", "result")
    )
    waits = HistogramMetricFamily(
        "fluxres_queue_wait_seconds", "How long jobs waited to start.", labels=("queue",)
    )
    bounds = [*(str(float(bound)) for bound in WAIT_BOUNDS_S), "+Inf"]
    for name, queue in queues.items():
        for result in _RESULTS:
            ended.add_metric([name, result], queue["ended"].get(result, 0))
        buckets = list(zip(bounds, accumulate(queue["waits"]), strict=True))
        waits.add_metric([name], buckets, queue["wait_s"])
    yield from (ended, waits)


def _pools(listing: Json) -> Iterator[Metric]:
    pools = listing["pools"]
    for key, meaning in (
        ("size", "How many of a pool's units may be held at once."),
        ("usable", "A pool's size, less what is drained."),
        ("held", "Units of a pool that are held."),
        ("waiting", "Requests that wait for a pool."),
    ):
        yield _by(f"pool_{key}", meaning, "pool", {name: p[key] for name, p in pools.items()})
    failing = {name: bool(pool.get("error")) for name, pool in pools.items()}
    yield _by("pool_failing", "Whether a pool's provider fails.", "pool", failing)


def _health(health: Json) -> Iterator[Metric]:
    meanings = {"capped": "Nodes that are unwell, but that the cap keeps from being drained."}
    if health["check"]:
        meanings["failing"] = "Nodes that failed their last health check."
        meanings["flapping"] = "Nodes that stay drained since their check keeps changing its mind."
    for key, meaning in meanings.items():
        yield _one(f"health_{key}_nodes", meaning, _count(health[key]))
    meaning = "Times that a node in service went offline unplanned."
    yield CounterMetricFamily("fluxres_node_deaths", meaning, health["deaths"])
    meaning = "Times that a node was drained without an admin."
    drains = CounterMetricFamily("fluxres_self_drains", meaning, labels=["cause"])
    for cause, number in (dict.fromkeys(_SELF_DRAINS, 0) | health["self_drains"]).items():
        drains.add_metric([cause], number)
    yield drains


def _each_group(summary: Json, groups: Json) -> Iterator[Metric]:
    ranks = {name: IdSet.parse(group["ranks"]) for name, group in groups.items()}
    for suffix, meaning, idset in (
        ("", "Nodes of a group, such as a rack.", summary["ranks"]),
        ("_up", "Nodes of a group that a scheduler may use.", summary["up"]),
        ("_drained", "Nodes of a group that are drained.", summary["why"].get("drained", "")),
        ("_offline", "Nodes of a group that are offline.", summary["why"].get("offline", "")),
    ):
        counted = IdSet.parse(idset)
        numbers = {name: len(held & counted) for name, held in ranks.items()}
        yield _by(f"group_nodes{suffix}", meaning, "group", numbers)


def _each_node(summary: Json, status: Json) -> Iterator[Metric]:
    ranks, up = IdSet.parse(summary["ranks"]), IdSet.parse(summary["up"])
    hosts = dict(zip(ranks, Hostlist.parse(summary["nodelist"]), strict=True))
    yield _gauge(
        "node_up",
        "Whether a scheduler may use this node.",
        ("host", "rank"),
        (((host, rank), rank in up) for rank, host in hosts.items()),
    )
    yield _gauge(
        "node_drain_timestamp_seconds",
        "When this node was drained.",
        ("host", "rank", "source", "reason"),
        (
            ((hosts[rank], rank, drain["source"], reason), drain["timestamp"])
            for drained, drain in status["drain"].items()
            for reason in [public_reason(drain["source"], drain["reason"])]
            for rank in IdSet.parse(drained) & ranks
        ),
    )


def _gauge(
    name: str,
    meaning: str,
    labels: tuple[str, ...],
    samples: Iterable[tuple[tuple[object, ...], float]],
) -> Metric:
    family = GaugeMetricFamily(f"fluxres_{name}", meaning, labels=labels)
    for values, number in samples:
        family.add_metric([brief(value, MAX_LABEL_CHARS) for value in values], number)
    return family


def _one(name: str, meaning: str, number: float) -> Metric:
    return _gauge(name, meaning, (), [((), number)])


def _by(name: str, meaning: str, label: str, numbers: Mapping[str, float]) -> Metric:
    return _gauge(name, meaning, (label,), (((key,), n) for key, n in numbers.items()))


def _count(idset: str) -> int:
    return len(IdSet.parse(idset))


def _counts(usual: tuple[str, ...], idsets: Mapping[str, str]) -> dict[str, int]:
    return dict.fromkeys(usual, 0) | {key: _count(idset) for key, idset in idsets.items()}
