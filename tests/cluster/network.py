"""Hosts in network namespaces of their own, on a bridge that has no way out."""

import contextlib
import functools
import shutil
import subprocess

from tests.instance import run


@functools.cache
def is_possible():
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        return False
    trial = "ip link add br0 type bridge && ip link add eth0 type veth peer name eth1"
    return run("unshare", "--net", "sh", "-c", trial, check=False).returncode == 0


class Network:
    """With `named`, the hosts are called n0, n1 and so on. With `ipv6`, they have no IPv4."""

    def __init__(self, size, *, named=False, ipv6=False):
        self._stack, self._ipv6 = contextlib.ExitStack(), ipv6
        self._switch, *self._hosts = (self._namespace() for _ in range(size + 1))
        self._ip(self._switch, "link add br0 type bridge", "link set br0 up")
        for rank, pid in enumerate(self._hosts):
            cable = f"link add port{rank} type veth peer name eth0 netns {pid}"
            self._ip(self._switch, cable, f"link set port{rank} up master br0")
            mask = "64 nodad" if ipv6 else "24"
            address = f"address add {self.address(rank).strip('[]')}/{mask} dev eth0"
            if named:
                run(*self.prefix(rank), "hostname", f"n{rank}")
            self._ip(pid, address, "link set eth0 up", "link set lo up")

    def _namespace(self):
        """It lasts as long as its `cat`, and so no longer than this process."""
        command = ["unshare", "--net", "--uts", "sh", "-c", "echo; exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._stack.enter_context(holder).stdout.readline()
        return holder.pid

    def _ip(self, pid, *commands):
        run("nsenter", "--net", "--target", pid, "ip", "-batch", "-", input="\n".join(commands))

    def address(self, rank):
        return f"[fd00:f1::{rank + 1}]" if self._ipv6 else f"192.0.2.{rank + 1}"

    def prefix(self, rank):
        return "nsenter", "--net", "--uts", "--target", self._hosts[rank]

    def cut(self, rank):
        """Its packets vanish, and neither side is told."""
        self._ip(self._switch, f"link set port{rank} nomaster")

    def heal(self, rank):
        self._ip(self._switch, f"link set port{rank} master br0")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
