"""Runs one of Flux's own schedulers: a process for each of its modules, beside a stand-in KVS."""

import asyncio
import errno
import os
import signal
import subprocess
import sys
from asyncio.subprocess import Process
from typing import NamedTuple

from fluxres.client.aio import AsyncClient
from fluxres.model.errors import InputError, describe, inert, quote
from fluxres.sched.stockkvs import SERVICES, Shim

PREFIX = "flux:"

_FLUXION = ("sched-fluxion-resource", "sched-fluxion-qmanager")
_POLL_S = 0.02

# `flux module-python-exec` waits for a welcome that only Flux's broker sends.
_RUN_PYTHON_MODULE = """
import sys, flux, flux.brokermod, flux.importer
flux.brokermod.resolve_entry_point(flux.importer.import_path(sys.argv[1]))(flux.Flux())
"""


class FluxModule(NamedTuple):
    name: str
    path: str

    @property
    def command(self) -> list[str]:
        if self.path.endswith(".py"):
            return ["flux", "python", "-c", _RUN_PYTHON_MODULE, self.path]
        return ["flux", "module-exec", self.path]


def find(spec: str) -> list[FluxModule]:
    """Find the modules of `flux:NAME`, in the order in which they start."""
    name, folders = spec.removeprefix(PREFIX), _module_folders()
    return [_find_module(each, folders) for each in (_FLUXION if name == "fluxion" else [name])]


def _module_folders() -> list[str]:
    command = ["flux", "env", "printenv", "FLUX_MODULE_PATH"]
    try:
        path = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    except FileNotFoundError:
        raise InputError("'flux' is not on the instance's PATH: install flux-core") from None
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"cannot ask flux where its modules are: {error}") from None
    return path.strip().split(":")


def _find_module(name: str, folders: list[str]) -> FluxModule:
    for folder in folders:
        for suffix in (".so", ".py"):
            if os.path.isfile(path := os.path.join(folder, name + suffix)):
                return FluxModule(name, path)
    raise InputError(
        f"Flux has no module {quote(name)} in {':'.join(folders)}: "
        "use flux:sched-simple or flux:fluxion, and see that it is installed"
    )


def run(modules: list[FluxModule]) -> int:
    """Run the modules until one of them ends, and return an exit status that says how it ended."""
    try:
        code = asyncio.run(_attend(modules))
    except OSError as error:
        print(inert(describe(error)), file=sys.stderr)
        return 1
    if code in (-signal.SIGKILL, -signal.SIGTERM):
        signal.raise_signal(-code)
    if code < 0:
        print(f"killed by {signal.strsignal(-code)}", file=sys.stderr)
    # A module stops without an error when `resource.acquire` ends, as it does when ranks are added.
    return 1 if code else os.EX_TEMPFAIL


async def _attend(modules: list[FluxModule]) -> int:
    children: list[Process] = []
    async with AsyncClient() as client:
        for service in SERVICES:
            await client.rpc("service.add", {"service": service})
        shim = Shim(client, reads_graph=modules[0].name in _FLUXION)
        tasks: list[asyncio.Task[int]] = [asyncio.create_task(shim.serve())]
        try:
            for module in modules:
                children.append(await asyncio.create_subprocess_exec(*module.command))
                tasks.append(asyncio.create_task(children[-1].wait()))
                if module != modules[-1] and not await _comes_up(client, module, children[-1]):
                    break
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task in done).result()
        finally:
            for child in children:
                if child.returncode is None:
                    child.kill()
                    await child.wait()


async def _comes_up(client: AsyncClient, module: FluxModule, child: Process) -> bool:
    while child.returncode is None:
        try:
            await client.rpc(f"{module.name}.ping", {})
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            await asyncio.sleep(_POLL_S)
        else:
            return True
    return False
