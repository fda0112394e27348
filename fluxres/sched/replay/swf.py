"""The Standard Workload Format of the Parallel Workloads Archive, version 2.2."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import BinaryIO

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, Shape, rankmap
from fluxres.model.errors import quote
from fluxres.model.idset import MAX_ID
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.sched.queue import DEFAULT_PRIORITY, Job
from fluxres.sched.replay.workload import MAX_JOBS, MAX_NODES, Entry, Workload
from fluxres.sched.state import Result

_FIELDS = 18
_MAX_LINE_CHARS = 4096
_MAX_VALUE = 1e12
_MAX_FAULTS_IN_A_ROW = 10_000
_GZIP_MAGIC = b"\x1f\x8b"
_HEADER = re.compile(r"[;#\s]+(\w+)\s*:\s*(.*)")
_RESULTS: dict[float, Result] = {0: "failed", 5: "canceled"}  # By field 11.
_STATUSES = {"completed": 1, "canceled": 5}
_PARTIAL = (2, 3, 4)  # Such a row is one piece of a job that has a row of its own.


class _UnusableError(Exception):
    """A row is a job that cannot be replayed."""


def read_swf(file: BinaryIO) -> Workload:
    """Read a log, plain or gzipped. A row that cannot be used is counted in `skipped`."""
    workload, header, entries, faults = Workload(), dict[str, str](), list[Entry](), 0
    queues: dict[float, str] = {-1: ""}
    for place, line in enumerate(_lines(file), 1):
        if not (fields := line.partition(";")[0].partition("#")[0].split()):
            _read_comment(line, header, queues)
            continue
        try:
            entries.append(_entry(len(entries) + 1, _numbers(fields), queues))
            faults = 0
        except _UnusableError as error:
            workload.skip(str(error), f"line {place}")
        except ValueError:
            workload.skip(f"the row is not {_FIELDS} numbers", f"line {place}")
            if (faults := faults + 1) > _MAX_FAULTS_IN_A_ROW:
                raise InputError(f"line {place}: this is no SWF: give a job log") from None
    workload.set_entries(entries)
    workload.machine = _machine(_count(header, "MaxProcs"), _count(header, "MaxNodes"))
    workload.start = _count(header, "UnixStartTime")
    return workload


def _lines(file: BinaryIO) -> Iterator[str]:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    data = gzip.open(buffered) if buffered.peek(2).startswith(_GZIP_MAGIC) else buffered  # noqa: SIM115
    text = io.TextIOWrapper(data, "utf-8-sig", errors="replace")
    try:
        for place, line in enumerate(iter(partial(text.readline, _MAX_LINE_CHARS), ""), 1):
            if len(line) == _MAX_LINE_CHARS or "\0" in line:
                mend = "give a job log as UTF-8 text, plain or gzipped"
                raise InputError(f"line {place} is binary, or far too long for SWF: {mend}")
            if place > MAX_JOBS:
                raise InputError(f"it has over {MAX_JOBS} lines: replay a part of it")
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"its gzip data is damaged ({error}): copy the file again") from None


def _read_comment(line: str, header: dict[str, str], queues: dict[float, str]) -> None:
    if match := _HEADER.match(line):
        key, value = match[1].lower(), match[2].strip()
        header.setdefault(key, value)
        if key == "queue" and (named := re.match(r"([0-9]{1,9})\s+(\S+)", value)):
            queues[int(named[1])] = named[2]


def _numbers(fields: list[str]) -> list[float]:
    numbers = list(map(float, fields))
    if len(numbers) != _FIELDS or not abs(sum(numbers)) < _MAX_VALUE:  # That is true of nan, too.
        raise ValueError
    return numbers


def _entry(id_: int, row: list[float], queues: dict[float, str]) -> Entry:
    number, t_submit, wait_s, run_s, had, _, _, asked, limit_s, _, status, user = row[:12]
    if (processors := asked if asked > 0 else had) < 1:
        raise _UnusableError("no number of processors in field 8 or 5")
    if t_submit < 0 or run_s < 0:
        raise _UnusableError("no run time in field 4" if run_s < 0 else "no submit time in field 2")
    if status in _PARTIAL:
        raise _UnusableError("a piece of a job that was swapped out, by field 11")
    if (queue := queues.get(row[14])) is None:
        queue = queues[row[14]] = f"{row[14]:g}"
    demand, limit_s = _demand(processors), limit_s if limit_s > 0 else 0.0
    job = Job(id_, demand, limit_s, DEFAULT_PRIORITY, int(user), t_submit, queue)
    return Entry(job, run_s, _RESULTS.get(status, "completed"), int(number), wait_s)


@lru_cache(4096)
def _demand(processors: float) -> Demand:
    return Demand(math.ceil(processors))


def _count(header: dict[str, str], key: str) -> int:
    """The number of a header line, or 0. The sizes of partitions may follow it in brackets."""
    if (value := header.get(key.lower(), "")) in ("", "-1"):
        return 0
    if not (match := re.fullmatch(r"([0-9]{1,15})\s*([(;#].*|\s[^0-9].*)?", value)):
        raise InputError(f"{key} is {quote(value)} in its header: write a whole number there")
    return int(match[1])


def _machine(processors: int, nodes: int) -> ResourceSet | None:
    """The processors are spread over the nodes as evenly as they can be."""
    if not (processors := processors or nodes):
        return None
    nodes = min(nodes or processors, processors)
    each, extra = divmod(processors, nodes)
    if nodes > MAX_NODES or each >= MAX_ID:
        raise InputError(
            f"its header has {processors} processors on {nodes} nodes: set MaxProcs and MaxNodes "
            f"to at most {MAX_NODES} nodes, with fewer than {MAX_ID} processors each"
        )
    named, larger = Nodes.numbered(Hostlist.parse(f"n[0-{nodes - 1}]")), IdSet.below(extra)
    kinds = [(each + 1, larger), (each, named.ranks - larger)]
    return ResourceSet(named, rankmap.group((Shape(IdSet.below(n)), at) for n, at in kinds))


def swf_lines(workload: Workload, machine: ResourceSet) -> Iterator[str]:
    """SWF has whole seconds, and counts only processors. A whole node counts as its cores."""
    entries = workload.entries
    names = sorted({entry.job.queue for entry in entries} - {""})
    queues = {name: number for number, name in enumerate(names, 1)}
    header = {"Version": 2.2, "Conversion": "fluxres sched replay", "MaxJobs": len(entries)}
    header |= {"MaxRecords": len(entries), "UnixStartTime": int(workload.start)}
    header |= {"MaxNodes": machine.nnodes, "MaxProcs": machine.ncores}
    yield from (f"; {key}: {value}\n" for key, value in header.items())
    yield from (f"; Queue: {number} {'_'.join(name.split())}\n" for name, number in queues.items())
    node_cores = min(len(shape.cores) for shape in machine.shapes)
    for job, run_s, result, _, wait_s, _ in entries:
        cores = max(job.cores, job.demand.exclusive * job.demand.nodes * node_cores)
        memory_kb = math.ceil(job.demand.memory_bytes / job.demand.cores / 1024) or -1
        times = round(job.t_submit), round(wait_s), math.ceil(run_s)
        asked = cores, math.ceil(job.duration_s) or -1, memory_kb
        who = job.userid, -1, -1, queues.get(job.queue, -1)
        row = job.id, *times, cores, -1, -1, *asked, _STATUSES.get(result, 0), *who, -1, -1, -1
        yield " ".join(map(str, row)) + "\n"
