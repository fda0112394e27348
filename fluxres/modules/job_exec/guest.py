"""The shell that the root service starts as a guest.

It makes its own plan, from the jobspec that its user signed. From the order it takes only
what cannot choose a program, a file or a variable. So a broker cannot run what it likes as a user.
"""

import contextlib
import json
import os
import re
import shutil
import socket
from functools import partial

import msgspec
from msgspec.structs import replace

from fluxres.messages.exec import Start
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import IdSet
from fluxres.model.rformat import decode_r
from fluxres.model.signature import unpack_jobs
from fluxres.model.templates import render_name
from fluxres.modules.job_exec.guest_order import GuestOrder
from fluxres.modules.job_exec.planning import DEFAULT_PATH, NodeFacts, Planner
from fluxres.shell.channel import pack
from fluxres.shell.main import Shell, catch_signals
from fluxres.shell.plan import LinkPlan, Plan
from fluxres.topology.masks import GivenGpus

_LINK_NAME = "link"
_LEASE_VARIABLE = re.compile(r"FLUXRES_(POOL|LEASE)_[A-Z0-9_]+")


def as_signed(start: Start, payload: bytes) -> Start:
    """The order, with the user's own jobspec. Raises ValueError if it asks for more than that."""
    jobspec, cc, items = unpack_jobs(payload)
    stored, system = json.loads(start.jobspec), jobspec["attributes"]["system"]
    environment = system.pop("environment", None) or {}
    if start.brokers == ("resources" in jobspec):
        raise InputError("it is not the kind of job that its user signed")
    if start.brokers:  # Their user signed only a command and an environment.
        task = stored["tasks"][0] | {"command": jobspec["tasks"][0]["command"]}
        jobspec |= {"version": 1, "resources": stored["resources"], "tasks": [task]}
    elif not _is_a_copy(start, IdSet.parse(cc, strict=False), items):
        raise InputError("its --cc or its item is not one that its user signed")
    if memory := stored["attributes"]["system"].get("fluxres", {}).get("memory"):
        system["fluxres"] = (system.get("fluxres") or {}) | {"memory": memory}  # A site's default.
    if not all(map(_LEASE_VARIABLE.fullmatch, start.variables)):
        raise InputError("it has a variable that its user did not sign")
    if not all(re.fullmatch(r"\w[-\w.]*", host) for host in decode_r(start.R).hosts):
        raise InputError("a host of it has a name that is not plain")
    stem = os.path.join(
        os.path.abspath(system.get("cwd") or "/"), DEFAULT_PATH.format(id=start.key[0])
    )
    earlier = re.sub(r"\.[0-9]+(?=\.out$)", "", start.default_path)
    cc_id, item = (None, None) if start.brokers else (start.cc, start.item)
    return replace(
        start,
        jobspec=json.dumps(jobspec),
        environment=json.dumps(environment),
        userid=os.getuid(),
        name=render_name((system.get("job") or {}).get("name") or "", start.key[0], cc_id, item),
        default_path=start.default_path if earlier == stem else "",
        cc=cc_id,
        item=item,
    )


def _is_a_copy(start: Start, ids: IdSet, items: list[str] | None) -> bool:
    if items is not None:
        copies = zip(ids or range(1, len(items) + 1), items, strict=True)
        return any(copy == (start.cc, start.item) for copy in copies)
    return start.item is None and (not ids if start.cc is None else start.cc in ids)


def _plan(order: GuestOrder, payload: bytes, folder: str) -> Plan:
    """There is no payload in an instance that runs as root, which could do anything anyway."""
    start, link = as_signed(order.start, payload) if payload else order.start, order.link
    if not re.fullmatch("local:///[^?#]*", order.uri):
        raise InputError("its broker's URI is not a local one")
    if len(link.endpoint) == 1 and os.path.basename(link.endpoint[0]) != _LINK_NAME:
        raise InputError("its first shell listens where no shell does")
    link = link._replace(socket_path=link.socket_path and f"{folder}/{_LINK_NAME}")
    node = NodeFacts(
        *(order.rank, order.uri, order.runs_all_ranks, order.open_files, order.cpus_of_core),
        gpus=GivenGpus(order.gpus, order.masks),
        make_link=partial(LinkPlan, *link),
        spool_path="",
        tmpdir=f"{folder}/jobtmp-{start.key[0]}",
    )
    return Planner(start, node).plan(order.time_left_s)


def _receive(fd: int) -> GuestOrder:
    """The order comes after its length. The messages that follow it are left for the shell."""
    with socket.socket(fileno=os.dup(fd)) as channel:
        size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
        return msgspec.convert(json.loads(channel.recv(size, socket.MSG_WAITALL)), GuestOrder)


def main(channel_fd: int, payload_fd: int, folder: str) -> None:
    """`folder` is this shell's own. Its supervisor has made it, and removes what is left."""
    catch_signals()
    os.set_inheritable(channel_fd, False)
    payload = os.pread(payload_fd, os.fstat(payload_fd).st_size, 0)
    os.close(payload_fd)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            plan = _plan(_receive(channel_fd), payload, folder)
        except (OSError, ValueError, LookupError, TypeError) as error:
            note = f"cannot start the tasks: {describe(error)}"
            os.write(channel_fd, pack(("raised", "exec", note, 126 << 8)))
            return
        os.umask(0o022)
        with socket.socket(socket.AF_UNIX) as no_listener:
            shell = Shell(channel_fd, no_listener.detach(), 0o022, only=plan)
        shell.serve()
