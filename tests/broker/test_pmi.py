"""Brokers meet through a PMI server that reads its requests as Slurm's pmi2 plugin does."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fluxres.broker.launch import rendezvous
from fluxres.broker.launch.pmi import Pmi
from fluxres.config.tree import Tree
from fluxres.model.errors import InputError

SIZE = 24


class Launcher:
    """One read of 1,024 bytes is one request. A value can be got only after a barrier."""

    def __init__(self, vallen_max, kvsname):
        self._vallen_max, self._kvsname = vallen_max, kvsname
        self._fresh, self._shared = {}, {}
        self._barrier = threading.Barrier(SIZE, lambda: self._shared.update(self._fresh), 30)

    def serve(self, connection):
        with connection:
            connection.settimeout(30)
            while request := connection.recv(1024).decode():
                assert request.endswith("\n")
                fields = dict(word.split("=") for word in request.split())
                connection.sendall(f"cmd={self._answer(**fields)} rc=0\n".encode())

    def _answer(self, cmd, key="", value="", **_):
        assert len(key) < 64 and len(value) < self._vallen_max
        if cmd == "put":
            assert key not in self._fresh
            self._fresh[key] = value
        elif cmd == "get":
            return f"get_result value={self._shared[key]}"
        elif cmd == "barrier_in":
            self._barrier.wait()
        return {
            "init": "response_to_init pmi_version=1 pmi_subversion=1",
            "get_maxes": f"maxes kvsname_max=256 keylen_max=64 vallen_max={self._vallen_max}",
            "get_my_kvsname": f"my_kvsname kvsname={self._kvsname}",
            "put": "put_result",
            "barrier_in": "barrier_out",
            "finalize": "finalize_ack",
        }[cmd]


def host_of(rank):
    return f"node-{rank * 7919:x}x.a-long-domain-name.example.org"


@pytest.fixture
def launch(monkeypatch):
    task = threading.local()
    monkeypatch.setattr(socket, "gethostname", lambda: host_of(task.rank))

    def broker(connection, rank, hint):
        task.rank = rank
        with connection:
            pmi = Pmi(connection, rank, SIZE)
            endpoints, hosts = rendezvous.meet(pmi, Tree("binomial"), hint)
        if endpoints.bind:
            os.close(endpoints.bind_fd)
        return endpoints, hosts

    def launch(launcher, hint_of):
        pairs = [socket.socketpair() for _ in range(SIZE)]
        with ThreadPoolExecutor(2 * SIZE) as pool:
            servers = [pool.submit(launcher.serve, theirs) for _, theirs in pairs]
            brokers = [pool.submit(broker, pairs[r][0], r, hint_of(r)) for r in range(SIZE)]
        for server in servers:
            server.result()
        return brokers

    return launch


@pytest.mark.parametrize(("vallen_max", "kvsname"), [(1024, "17.0"), (4096, "k" * 255), (16, "k")])
def test_many_hosts_with_long_names(launch, vallen_max, kvsname):
    met = [broker.result() for broker in launch(Launcher(vallen_max, kvsname), lambda _: "lo")]
    for _, hosts in met:
        assert list(hosts) == [host_of(rank) for rank in range(SIZE)]
    router, leaf = met[6][0], met[7][0]
    assert leaf.ancestors == ((6, router.connect, router.keys.public),)
    assert router.keys.others == {leaf.keys.public}


def test_one_router_without_the_interface_ends_every_rank(launch):
    hints = {4: "203.0.113.0/24"}
    for broker in launch(Launcher(1024, "17.0"), lambda rank: hints.get(rank, "lo")):
        with pytest.raises(InputError, match=f"{host_of(4)} has no address"):
            broker.result()
