"""Whether a broker that says hello may have the rank that it claims."""

import asyncio
from typing import Any, NamedTuple

import fluxres
from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages.broker import Identify
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist

PROTOCOLS = range(2, 3)
"""The overlay protocols that this version speaks. Two brokers need one in common."""

_CHALLENGE_S = 0.75


class Hello(NamedTuple):
    """Later versions may add fields at the end, and must keep these."""

    oldest: int
    newest: int
    software: str
    host: str
    process: str  # Differs between any two starts of a broker.

    @classmethod
    def ours(cls, host: str, process: str) -> "Hello":
        return cls(PROTOCOLS[0], PROTOCOLS[-1], fluxres.__version__, host, process)

    @classmethod
    def unpack(cls, fields: tuple[Any, ...]) -> "Hello":
        oldest, newest, software, host, process, *_ = fields
        return cls(int(oldest), int(newest), brief(software), str(host), str(process))


def mismatch(hello: Hello) -> str:
    if hello.oldest <= PROTOCOLS[-1] and PROTOCOLS[0] <= hello.newest:
        return ""
    older = "the joining node" if hello.newest < PROTOCOLS[0] else "its parent"
    return (
        f"fluxres {hello.software} speaks protocols {hello.oldest} to {hello.newest}, and its "
        f"parent's {fluxres.__version__} speaks {PROTOCOLS[0]} to {PROTOCOLS[-1]}: upgrade {older}"
    )


def misplacement(rank: int, hello: Hello, hosts: Hostlist) -> str:
    if 0 <= rank < len(hosts) and hosts[rank] == hello.host:
        return ""
    truth = (
        f"rank {rank} is {hosts[rank]}" if 0 <= rank < len(hosts) else f"there is no rank {rank}"
    )
    mend = "give every node the same [bootstrap] table, or if it joined, run 'fluxres join' again"
    return f"it is {brief(hello.host)}, and {truth}: {mend}"


async def holder_of(rank: int, caller: ModuleClient) -> str | None:
    """The process that answers for the rank now. A link that is open but dead gives None."""
    try:
        async with asyncio.timeout(_CHALLENGE_S):
            return (await caller.call(Identify(), rank=rank)).process
    except OSError:
        return None
