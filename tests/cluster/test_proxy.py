"""Brokers that reach rank 0 through a port proxy, which hangs up while nobody is behind it."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from fluxres.config.keys import Keys, write_keys
from tests.cluster.system import await_up
from tests.instance import error_line, wait_for


class Forward(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as behind:
            other = {self.request: behind, behind: self.request}
            while data := (source := select.select(other, [], [])[0][0]).recv(2**16):
                other[source].sendall(data)


@pytest.fixture
def proxied(system, stack):
    site = system(2)
    proxy = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward))
    proxy.daemon_threads, proxy.connections = True, 0
    proxy.target = "127.0.0.1", int(site.endpoints[0].rpartition(":")[2])
    threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(proxy.shutdown)
    direct, front = site.endpoints[0], f"tcp://127.0.0.1:{proxy.server_address[1]}"
    text = site.config.read_text().replace(f'connect = "{direct}"', f'connect = "{front}"')
    site.config.write_text(text)
    return site, proxy


@pytest.mark.parametrize("joins", [False, True])
def test_hang_ups_are_waited_out(proxied, joins):
    site, proxy = proxied
    node = site.spawn("join", "--config", site.config, "--host", "x") if joins else site.launch(1)
    wait_for(lambda: proxy.connections > 12 or node.returncode is not None)
    assert node.returncode is None, node.stderr
    site.start(0)
    await_up(site.client(), "0,2" if joins else "0-1")


def test_a_wrong_key_is_still_named(proxied):
    site, _ = proxied
    site.start(0)
    write_keys(str(site.folder / "other.cert"), Keys.generate())
    node = site.launch(1, "--conf", "bootstrap.curve_cert=other.cert")
    assert "refused this broker's CURVE key" in error_line(node.ended())
