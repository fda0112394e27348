"""The report: the nodes' spans, cut to a window of time and added up."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from fluxres.messages.resource import MAINTENANCE, ROLL
from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time
from fluxres.modules.resource.history.answers import ids_of_targets
from fluxres.modules.resource.history.index import Index
from fluxres.modules.resource.history.replay import (
    CRASHED,
    EXCLUDED,
    NOT_RUNNING,
    STOPPED,
    UNCOUNTED,
)
from fluxres.modules.resource.history.spans import Accounts, Period, Span

Json = dict[str, Any]

_HOUR_S = 3600
# The spans, cut to the window of time and to the ranges of ids that were asked for.
_WINDOW = """
    WITH parts AS (
        SELECT start, end, max(low, first) AS low, min(high, last) AS high,
            cause, reason, source, in_outage, ends_outage, repair_s
        FROM (SELECT * FROM spans UNION ALL SELECT * FROM temp.more) CROSS JOIN temp.ranges
        WHERE end > :since AND start <= :until AND last >= low AND first <= high
    ), cut AS (
        SELECT *, min(end, :until) - max(start, :since) AS seconds, high - low + 1 AS nodes
        FROM parts
    )
"""
_BY_REASON = """
    SELECT sum(seconds * nodes), cause, source, reason FROM cut WHERE seconds > 0
    GROUP BY reason, source, cause ORDER BY 1 DESC
"""
# An outage is counted by its span that ends it, or else by the one in which the window ends.
_BY_NODE = f"""
    SELECT low, high, sum(seconds * (cause NOT IN ('{EXCLUDED.cause}', '{UNCOUNTED.cause}'))),
        sum(seconds), sum(in_outage AND (ends_outage OR end > :until))
    FROM cut GROUP BY low, high
"""
_REPAIRS = "SELECT repair_s, nodes FROM cut WHERE repair_s NOTNULL AND end <= :until"


def report(
    index: Index,
    since: float,
    until: float,
    now: float,
    top: int,
    targets: str | None = None,
    groups: dict[str, str] | None = None,
) -> Json:
    """`groups` has the present ranks of each group that gets a line of its own."""
    accounts, first = index.accounts, index.first
    spans, periods = list(accounts.open_spans()), [accounts.open_period()]
    periods += map(Period._make, index.db.execute("SELECT * FROM periods"))
    began = first.timestamp
    if since < began and (past := index.prehistory()):
        imported, began = Accounts(), past[0].timestamp
        for step in past:
            imported.take(step)
        spans += [*imported.spans, *imported.open_spans(first.timestamp)]
        periods += [*imported.periods, imported.open_period(first.timestamp)]
    since, now = max(since, began), max(now, accounts.replay.clock)
    if (until := min(until, now)) < since:
        raise InputError(
            f"there is no history of that time: it runs from {format_time(began)} to "
            f"{format_time(now)}. Name a time within that"
        )
    index.db.execute(f"CREATE TEMP TABLE more ({', '.join(Span._fields)})")
    index.insert("temp.more", spans)
    ids = accounts.known.ranks if targets is None else ids_of_targets(index, targets)
    index.db.execute("CREATE TEMP TABLE ranges (first, last)")
    index.insert("temp.ranges", list(ids.ranges()))

    def ask(query: str) -> list[Any]:
        return index.db.execute(_WINDOW + query, {"since": since, "until": until}).fetchall()

    def within(start: float, end: float) -> float:
        return max(0.0, min(end, until) - max(start, since))

    causes = ask(_BY_REASON)
    apart = {cause: s for s, cause, *_ in causes if cause in (EXCLUDED.cause, UNCOUNTED.cause)}
    reasons = [row for row in causes if row[1] not in apart]
    lost_s = math.fsum(row[0] for row in reasons)
    planned_s = math.fsum(row[0] for row in reasons if _is_planned(*row[1:]))
    unplanned_s = math.fsum(row[0] for row in reasons if not _is_planned(*row[1:]))
    stopped_s, crashed_s = (
        math.fsum(within(p.start, p.end) for p in periods if p.stoppage == blame.reason)
        for blame in (STOPPED, CRASHED)
    )
    present = [(within(p.start, p.end), IdSet.parse(p.ids)) for p in periods]

    def node_seconds(part: IdSet) -> float:
        return math.fsum(seconds * len(held & part) for seconds, held in present)

    total_s = max(lost_s, node_seconds(ids) - sum(apart.values()))
    by_node = _ByNode.of(ask(_BY_NODE), len(accounts.known.ranks))
    parts = {name: accounts.ids(IdSet.parse(ranks)) & ids for name, ranks in (groups or {}).items()}
    lines = [by_node.group(name, part, node_seconds(part)) for name, part in parts.items() if part]
    return ({"groups": lines} if groups else {}) | {
        "since": since,
        "until": until,
        "truncated": first.name == "truncate" and since == began,
        "imported_s": within(began, first.timestamp),
        "not_running_s": stopped_s + crashed_s,
        "not_running_planned_s": stopped_s,
        "not_running_unplanned_s": crashed_s,
        "availability": 1 - lost_s / total_s if total_s else None,
        "node_hours": {
            "total": total_s / _HOUR_S,
            "up": (total_s - lost_s) / _HOUR_S,
            "lost": lost_s / _HOUR_S,
            "planned": planned_s / _HOUR_S,
            "unplanned": unplanned_s / _HOUR_S,
            "not_running": math.fsum(r[0] for r in reasons if r[1] == NOT_RUNNING) / _HOUR_S,
            "excluded": apart.get(EXCLUDED.cause, 0) / _HOUR_S,
            "uncounted": apart.get(UNCOUNTED.cause, 0) / _HOUR_S,
        },
        "by_reason": _by_reason(reasons, top),
        "worst_nodes": by_node.worst(accounts.known.hosts, top),
        "outages": sum(by_node.outages),
        "time_to_repair": _time_to_repair(ask(_REPAIRS)),
    }


def _is_planned(cause: str, source: str, reason: str) -> bool:
    """Maintenance windows and rolls are planned, and so is a clean stop of rank 0."""
    return source in (MAINTENANCE, ROLL) or (cause, reason, source) == STOPPED


def _by_reason(rows: list[tuple[float, str, str, str]], top: int) -> list[Json]:
    """The reasons after the first `top` become one row, so that the list still adds up."""
    if len(rest := rows[top:]) > 1:
        others = math.fsum(row[0] for row in rest), "other", "", f"{len(rest)} more reasons"
        rows = [*rows[:top], others]
    return [
        {"cause": cause, "source": source or None, "reason": reason, "node_hours": s / _HOUR_S}
        for s, cause, source, reason in rows
    ]


class _ByNode(NamedTuple):
    """Lists by id. Times are whole nanoseconds, so that equal nodes tie."""

    lost_ns: list[int]
    uncounted_ns: list[int]
    outages: list[int]

    @classmethod
    def of(cls, rows: Iterable[tuple[int, int, float, float, int]], size: int) -> "_ByNode":
        steps = [[0] * (size + 1) for _ in cls._fields]
        for low, high, lost_s, all_s, outages in rows:
            values = round(lost_s * 1e9), round((all_s - lost_s) * 1e9), outages
            for changes, value in zip(steps, values, strict=True):
                changes[low] += value
                changes[high + 1] -= value
        return cls(*(list(accumulate(changes)) for changes in steps))

    def worst(self, hosts: Hostlist, top: int) -> list[Json]:
        return [
            {"host": hosts[n], "node_hours": ns / 1e9 / _HOUR_S, "outages": self.outages[n]}
            for n in heapq.nlargest(top, range(len(hosts)), key=self.lost_ns.__getitem__)
            if (ns := self.lost_ns[n])
        ]

    def group(self, name: str, ids: IdSet, all_s: float) -> Json:
        lost_ns, uncounted_ns, outages = (sum(values[n] for n in ids) for values in self)
        total_s = max(lost_s := lost_ns / 1e9, all_s - uncounted_ns / 1e9)
        return {
            "name": name,
            "availability": 1 - lost_s / total_s if total_s > 1e-6 else None,
            "node_hours": lost_s / _HOUR_S,
            "outages": outages,
        }


def _time_to_repair(repairs: list[tuple[float, int]]) -> Json:
    repairs.sort(key=itemgetter(0))
    reached = list(accumulate(nodes for _, nodes in repairs))
    count = reached[-1] if reached else 0
    shares = {"median_s": 0.5, "p90_s": 0.9, "max_s": 1}
    mean = math.fsum(seconds * nodes for seconds, nodes in repairs) / count if count else None
    return {"repairs": count, "mean_s": mean} | {
        name: repairs[bisect_left(reached, share * count)][0] if count else None
        for name, share in shares.items()
    }
