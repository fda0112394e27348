"""What a broker tells the shell that runs as a guest. `guest` is that shell."""

import msgspec
from msgspec.structs import replace

from fluxres.messages.exec import Start
from fluxres.model.shell_options import GUEST_OUTPUT_LIMIT_BYTES
from fluxres.modules.job_exec.planning import NodeFacts
from fluxres.shell.plan import GuestPlan, LinkPlan, Plan
from fluxres.topology.masks import Gpu
from fluxres.wire import typed


class GuestOrder(msgspec.Struct):
    start: Start
    rank: int
    uri: str
    runs_all_ranks: bool
    open_files: int
    cpus_of_core: list[list[int]]
    gpus: list[Gpu]
    masks: dict[str, str]
    link: LinkPlan
    time_left_s: float | None


def for_guest(plan: Plan, start: Start, node: NodeFacts) -> Plan:
    """The plan for the owner's shell, which has the job run by another."""
    order = GuestOrder(
        replace(start, signed="", environment="{}" if start.signed else start.environment),
        *(node.rank, node.uri, node.runs_all_ranks, node.open_files),
        [list(cpus) for cpus in node.cpus_of_core],
        *(list(node.gpus.gpus), dict(node.gpus.masks)),
        plan.link,
        plan.time_left_s,
    )
    has_spool = not plan.link.endpoint and any(s.target == "client" for s in plan.streams)
    return plan._replace(
        environment={},
        files=(),
        spool_path=plan.spool_path if has_spool else "",
        keep_bytes=min(plan.keep_bytes, GUEST_OUTPUT_LIMIT_BYTES),
        guest=GuestPlan(start.userid, start.signed, node.imp_socket, typed.encode(order)[:-1]),
    )
