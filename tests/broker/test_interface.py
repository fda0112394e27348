"""Which address `tbon.interface-hint` picks."""

import socket
import subprocess
import sys

import pytest

from fluxres.broker.launch.interface import address_for
from fluxres.model.errors import InputError

NETWORK = """
ip link set lo up && ip link add name a type veth peer name b &&
ip link set dev a up && ip link set dev b up &&
ip addr add 10.1.0.5/24 dev a && ip addr add 10.2.0.5/24 dev b && ip addr add 10.3.0.5/24 dev b &&
ip route add default dev a metric 200 && ip route add default dev b metric 100 &&
ip route add 0.0.0.0/1 dev a && ip addr add fd07::5/64 dev a nodad"""


@pytest.mark.parametrize("hint", ["lo", " lo ", "127.0.0.1", "127.0.0.0/8", "127.0.0.9/24"])
def test_a_name_an_address_or_a_network(hint):
    assert address_for(hint) == "127.0.0.1"


def test_hostname(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")
    assert address_for("hostname") == "127.0.0.1"


@pytest.mark.parametrize("hint", ["203.0.113.0/24", "203.0.113.7", "10.0.0.0/33", "2001:db8::/32"])
def test_a_hint_that_matches_nothing_is_told_what_there_is(hint):
    with pytest.raises(InputError, match=r"no address for .* only lo 127\.0\.0\.1"):
        address_for(hint)


def test_the_preferred_default_route_and_a_second_address():
    if subprocess.run(["sh", "-c", 'unshare -n sh -c "$0"', NETWORK], check=False).returncode:
        pytest.skip("network namespaces cannot be made here")
    code = (
        "from fluxres.broker.launch.interface import address_for\n"
        "print(*map(address_for, ['default-route', '10.3.0.0/16', 'a', 'fd07::/16']))"
    )
    command = ["unshare", "-n", "sh", "-c", f'{NETWORK} && "$0" -c "$1"', sys.executable, code]
    assert subprocess.check_output(command, text=True) == "10.2.0.5 10.3.0.5 10.1.0.5 fd07::5\n"
