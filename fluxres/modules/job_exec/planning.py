"""Turns an order to start into the plan for one rank's shell: its tasks, files and variables."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fluxres.messages.exec import Start
from fluxres.model.document import Field
from fluxres.model.environment import without_enclosing_job
from fluxres.model.errors import InputError
from fluxres.model.jobspec_fields import variables
from fluxres.model.rformat import decode_r
from fluxres.model.shell_options import Stream
from fluxres.model.templates import (
    ID_VALUES,
    has_tags,
    id_values,
    is_per_task,
    render,
    values_in,
)
from fluxres.modules.job_exec.binding import Binding
from fluxres.modules.job_exec.mpi import mpi_variables, plan_mpi
from fluxres.modules.job_exec.nested import with_child_broker
from fluxres.modules.job_exec.placement import NodePart, place
from fluxres.process.users import user_name
from fluxres.shell.plan import LinkPlan, Plan, StreamPlan, TaskPlan
from fluxres.topology.masks import GivenGpus

DEFAULT_PATH = "fluxres-{id}.out"
MAX_TASKS_PER_SHELL = 16_384

Values = dict[str, object]


class NodeFacts(NamedTuple):
    rank: int
    uri: str
    runs_all_ranks: bool  # Under --simulate, one shell on rank 0 runs every task.
    open_files: int  # The soft limit of a task whose jobspec sets none.
    cpus_of_core: Sequence[Sequence[int]]
    gpus: GivenGpus
    make_link: Callable[[], LinkPlan]  # How this run's shell would listen, or where it joins.
    spool_path: str
    tmpdir: str  # Where a job that needs a folder of its own has it.
    confines: bool = False  # Whether jobs are kept to their cores and GPUs by cgroups.
    imp_socket: str = ""


class _Nodelist(NamedTuple):
    """Written out only if a template asks for it."""

    start: Start

    def __str__(self) -> str:
        return str(decode_r(self.start.R).hosts)


class Planner:
    """Raises ValueError if the order cannot be used."""

    def __init__(self, start: Start, node: NodeFacts) -> None:
        self._start, self._node = start, node
        spec, self._placement = place(start)
        self.spec = spec = with_child_broker(spec, start.R)
        self._cwd = spec.cwd if spec.cwd.startswith("/") else os.path.abspath(spec.cwd)
        stdout, stderr = spec.stdout, spec.stderr
        self._paths = stdout.path, stderr.path
        self._has_tags = has_tags(" ".join(spec.command))
        self._command_is_per_task = self._has_tags and any(map(is_per_task, spec.command))
        self._tmpdir = node.tmpdir if start.keep or self._needs_tmpdir() else ""
        self._streams = [
            self._plan_stream(stdout, in_lines=start.keep),  # As in Flux, whose jobs are kept.
            self._plan_stream(stderr, in_lines=False),
        ]

    def _needs_tmpdir(self) -> bool:
        """To make and remove the folder would add much to the cost of a short job."""
        spec, options = self.spec, self.spec.options
        templates = *spec.command, *self._paths, options.stdin, *options.env_expand.values()
        return bool(spec.files) or "{{tmpdir}}" in "".join(templates)

    def plan(self, time_left_s: float | None, *, with_tasks: bool = True) -> Plan:
        """A broker leaves a guest's tasks to that guest's shell: their tags may stand for much."""
        start, node, spec, placement = self._start, self._node, self.spec, self._placement
        ranks = placement.ranks if node.runs_all_ranks else [node.rank]
        if (count := sum(map(placement.counts.__getitem__, ranks))) > MAX_TASKS_PER_SHELL:
            raise InputError(f"one machine runs up to {MAX_TASKS_PER_SHELL} of them, not {count}")
        parts, options = [placement.part(rank) for rank in ranks], spec.options
        is_limited = spec.demand.memory_bytes and (start.is_guests or not start.brokers)
        has_peers = len(placement.ranks) > 1 and not node.runs_all_ranks
        link = node.make_link() if has_peers else LinkPlan()
        if has_peers and parts[0].number:
            link = link._replace(node=parts[0].number)
        elif has_peers:
            link = link._replace(followers=len(placement.ranks) - 1)
        mpi = None if start.brokers else plan_mpi(spec, placement, parts)
        environment = _environment(start.environment)
        binding = Binding(options, node.cpus_of_core, node.gpus, environment, start.brokers)
        if (start.is_guests or (node.confines and not start.brokers)) and not node.runs_all_ranks:
            binding.confine(parts[0].share)
        return Plan(
            job_id=start.key[0],
            size=placement.size,
            command=self._render_command(self._values)
            if with_tasks and self._has_tags
            else spec.command,
            cwd=self._cwd,
            environment=environment,
            variables=self._job_variables() | mpi_variables(spec, mpi, environment),
            tasks=[
                self._plan_task(part, index, binding)
                for part in (parts if with_tasks else ())
                for index in range(len(part.tasks))
            ],
            umask=spec.umask,
            rlimits={"nofile": node.open_files, **options.rlimits},
            memory_bytes=sum(part.share.memory_bytes for part in parts) if is_limited else 0,
            time_left_s=time_left_s,
            grace_s=start.default_grace_s if spec.grace_s is None else spec.grace_s,
            warning=options.warning,
            exit_on_error=options.exit_on_error,
            exit_timeout_s=options.exit_timeout_s,
            streams=self._streams,
            default_path=start.default_path
            or os.path.join(self._cwd, DEFAULT_PATH.format(id=start.key[0])),
            default_is_ours=bool(start.default_path),
            spool_path=node.spool_path,
            keep_bytes=options.output_limit_bytes if start.keep else 0,
            tmpdir=self._tmpdir,
            files=spec.files,
            takes_input=start.stdin and not options.stdin,
            interactive=bool(options.pty and options.pty.interactive),
            pty_size=spec.pty_size,
            link=link,
            mpi=mpi,
            cpus=binding.confined_cpus,
            other_gpus=binding.other_gpus,
            oom_adjust=options.oom_adjust,
        )

    @functools.cached_property
    def _values(self) -> Values:
        """What the tags that are the same for all tasks stand for."""
        start, placement = self._start, self._placement
        ids = id_values(start.key[0])
        if _wants_ascii(_environment(start.environment)):
            ids["id.f58"] = ids["id.f58plain"]
        return ids | {
            "cc": start.cc,
            "array.id": start.array_id or start.key[0],
            "nodelist": _Nodelist(start),
            "item": start.item,
            "name": start.name or self.spec.name or os.path.basename(self.spec.command[0]),
            "user": user_name(start.userid),
            "nnodes": placement.nnodes,
            "size": placement.size,
            "tmpdir": self._tmpdir,
        }

    def _render_command(self, values: Values) -> list[str]:
        return [render(word, values) for word in self.spec.command]

    def _path(self, template: str, values: Values) -> str:
        return os.path.join(self._cwd, render(template, values, is_path=True))

    def _plan_stream(self, stream: Stream, *, in_lines: bool) -> StreamPlan:
        start, pty = self._start, self.spec.options.pty
        if not stream.path:
            target, path, is_shared = "client" if start.attached else "default", "", True
        elif not has_tags(stream.path, is_path=True):
            target, path, is_shared = "file", os.path.join(self._cwd, stream.path), True
        else:
            target = "task" if is_per_task(stream.path, is_path=True) else "file"
            path, is_shared = self._path(stream.path, self._values), _is_shared_by_jobs(stream.path)
        could_mix = self._placement.size > 1 or start.cc is not None or start.item is not None
        usual = "line" if (could_mix or in_lines) and not (pty and pty.interactive) else "none"
        whole_lines = stream.label or (stream.buffer or usual) == "line"
        append = self.spec.options.append or (start.append and (start.attempt > 1 or is_shared))
        return StreamPlan(target, path, stream.label, whole_lines, append)

    def _job_variables(self) -> dict[str, str]:
        start, placement = self._start, self._placement
        named = {"URI": self._node.uri, "JOB_ID": start.key[0], "JOB_CC": start.cc}
        named |= {"JOB_SIZE": placement.size, "JOB_NNODES": placement.nnodes}
        named["JOB_TMPDIR"] = self._tmpdir or None
        return _both_prefixes(named) | {"FLUXRES_JOB_ATTEMPT": str(start.attempt)} | start.variables

    def _plan_task(self, part: NodePart, index: int, binding: Binding) -> TaskPlan:
        options = self.spec.options
        number, share = part.task_numbers[index], part.tasks[index]
        own = _both_prefixes({"TASK_RANK": number, "TASK_LOCAL_ID": index})
        own["FLUXRES_TASK_CORES"] = str(share.cores)
        own |= binding.masks(part, index)
        templates = [options.stdin] + [
            path if plan.target == "task" else ""
            for path, plan in zip(self._paths, self._streams, strict=True)
        ]
        values: Values = {}
        if any(templates) or options.env_expand or self._command_is_per_task:
            values = self._values | _task_values(part, index)
            own |= {name: render(value, values) for name, value in options.env_expand.items()}
        pty = options.pty
        return TaskPlan(
            number,
            part.rank,
            part.host,
            self._render_command(values) if self._command_is_per_task else (),
            own,
            binding.cpus(part, index),
            [template and self._path(template, values) for template in templates],
            pty is not None and (pty.tasks is None or number in pty.tasks),
            binding.masks_if_confined(part, index),
        )


def _wants_ascii(environment: Mapping[str, str]) -> bool:
    """Whether Flux's commands, in this environment, print a job's id with a plain f."""
    locale = next(filter(None, map(environment.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "utf8")
    return "FLUX_F58_FORCE_ASCII" in environment or "utf8" not in locale.lower().replace("-", "")


def _is_shared_by_jobs(path: str) -> bool:
    return values_in(path, is_path=True).isdisjoint(ID_VALUES | {"cc", "item"})


def _task_values(part: NodePart, index: int) -> Values:
    cores, gpus, _ = part.share
    return {
        "node.id": part.number,
        "node.name": part.host,
        "node.broker_rank": part.rank,
        "node.cores": cores,
        "node.gpus": gpus,
        "node.ncores": len(cores),
        "node.resources": f'{{"ncores":{len(cores)},"cores":"{cores}","gpus":"{gpus}"}}',
        "task.id": part.task_numbers[index],
        "task.index": index,
    }


def _both_prefixes(named: Mapping[str, object]) -> dict[str, str]:
    return {
        f"{prefix}_{name}": str(value)
        for name, value in named.items()
        if value is not None
        for prefix in ("FLUXRES", "FLUX")
    }


@functools.lru_cache(maxsize=16)
def _environment(text: str) -> dict[str, str]:
    return without_enclosing_job(variables(Field(json.loads(text), "environment")))
