"""Gives a new job its queue, its account and its defaults, and refuses one that breaks a rule."""

import asyncio
import errno
import grp
import os
import pwd

from fluxres.broker.context import Config
from fluxres.config.policy import JobPolicy, Members, QueuePolicy, Sizes
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.jobspec import Demand, Jobspec, decode_jobspec
from fluxres.modules.job_manager.events import Submission
from fluxres.wire.message import Json


class Admission:
    def __init__(self, config: Config) -> None:
        self._config = config

    async def complete(self, jobspec: Json, userid: int) -> tuple[Jobspec, QueuePolicy, bool]:
        """Write what the policy fills in into `jobspec`.

        Returns that, its queue, and whether its memory is the queue's default.
        """
        policy, spec = self._config.site.policy, decode_jobspec(jobspec)
        queue, system = await self.queue_for(spec.queue, userid), jobspec["attributes"]["system"]
        if queue.name:
            system["queue"], spec = queue.name, spec._replace(queue=queue.name)
        if policy.accounts and (account := await _account_of(policy, spec.bank, _User(userid))):
            system["bank"], spec = account, spec._replace(bank=account)
        if queue.default_duration_s and not spec.duration_s:
            system["duration"] = queue.default_duration_s
            spec = spec._replace(duration_s=queue.default_duration_s)
        if size_bytes := 0 if spec.demand.memory_bytes else default_memory(spec.demand, queue):
            set_memory(jobspec, size_bytes)
            spec = spec._replace(demand=spec.demand._replace(memory_bytes=size_bytes))
        return spec, queue, bool(size_bytes)

    async def queue_for(self, name: str, userid: int) -> QueuePolicy:
        """The queue, if the user may use it."""
        queue = self._config.site.policy.queue(name)
        if queue.allowed is not None and not await _User(userid).is_among(queue.allowed):
            text = f"user {userid} may not submit jobs{_to(queue)}: policy.access does not list you"
            raise OSError(errno.EPERM, text)
        return queue


def default_memory(demand: Demand, queue: QueuePolicy) -> int:
    """Bytes for each slot, or 0. Whole nodes come with all their memory."""
    return 0 if demand.exclusive else queue.memory_per_core_bytes * demand.cores


def set_memory(jobspec: Json, size_bytes: int) -> None:
    """0 takes it away."""
    system = jobspec["attributes"]["system"]
    system["fluxres"] = (system.get("fluxres") or {}) | {"memory": size_bytes}
    if not size_bytes:
        del system["fluxres"]["memory"]


def check_duration(submission: Submission, queue: QueuePolicy) -> None:
    asked_s, limit_s = submission.duration_s, queue.max_duration_s
    if limit_s and not 0 < asked_s <= limit_s:
        asked, limit = (
            format_duration(asked_s) if asked_s else "unlimited",
            format_duration(limit_s),
        )
        raise InputError(
            f"requested duration ({asked}) exceeds policy limit of {limit}{_for(queue)}: "
            f"ask for -t {limit} or less"
        )


def check_size(submission: Submission, queue: QueuePolicy) -> None:
    """As in Flux, the limits are on the figures in the request. One without -N has no nodes."""
    slots = submission.slots
    asked = Sizes(submission.nodes, slots * submission.cores, slots * submission.gpus)
    for key, count, least, most in zip(Sizes._fields, asked, queue.least, queue.most, strict=True):
        if 0 <= most < count:
            fault = f"exceeds policy limit of {most}{_for(queue)}: ask for fewer"
        elif count < least and (count or key != "nnodes"):
            fault = f"is under policy limit of {least}{_for(queue)}: ask for more"
        else:
            continue
        raise InputError(f"requested {key} ({count}) {fault}")


def _for(queue: QueuePolicy) -> str:
    return f" for queue {queue.name}" if queue.name else ""


def _to(queue: QueuePolicy) -> str:
    return f" to queue {queue.name}" if queue.name else ""


async def _account_of(policy: JobPolicy, named: str, user: "_User") -> str:
    """The account that the job names, or else the first that has its user."""
    if named:
        if not await user.is_among(policy.accounts[name := policy.account_named(named)].members):
            raise OSError(errno.EPERM, f"user {user.id} is not in account {name}: name another")
        return name
    for name, account in policy.accounts.items():
        if await user.is_among(account.members):
            return name
    return ""


class _User:
    def __init__(self, userid: int) -> None:
        self.id = userid
        self._groups: set[str] | None = None

    async def is_among(self, members: Members) -> bool:
        if self.id in members.userids or not members.groups:
            return self.id in members.userids
        if self._groups is None:  # A directory server may be slow to answer.
            self._groups = await asyncio.to_thread(_groups_of, self.id)
        return not self._groups.isdisjoint(members.groups)


def _groups_of(userid: int) -> set[str]:
    """The names and numbers of the user's Unix groups."""
    try:
        entry = pwd.getpwuid(userid)
    except KeyError:
        return set()
    groups = set()
    for gid in os.getgrouplist(entry.pw_name, entry.pw_gid):
        try:
            groups |= {str(gid), grp.getgrgid(gid).gr_name}
        except KeyError:
            groups.add(str(gid))
    return groups
