"""A launcher that garbles its PMI lines gets a one-line error, and no hang."""

import errno
import io
from random import Random

from fluxres.broker.launch.pmi import Pmi
from tests.errors import refused
from tests.fuzz.mutation import ROUNDS, SEED, mutated

ANSWERS = [
    "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n",
    "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024\n",
    "cmd=my_kvsname kvsname=kvs_1_0\n",
    "cmd=put_result rc=0 msg=success\n",
    "cmd=barrier_out\n",
    "cmd=get_result rc=0 msg=success value=6869.\n",
    "cmd=finalize_ack\n",
]


class Launcher:
    """Stands for the socket, and says these lines whatever it is asked."""

    def __init__(self, lines):
        self._said = io.BytesIO("".join(lines).encode("latin-1", "replace"))

    def makefile(self, _mode):
        return self._said

    def sendall(self, *_):
        pass

    settimeout = close = sendall


def converse(lines):
    pmi = Pmi(Launcher(lines), 0, 1)
    pmi.open()
    pmi.put("key", "hi")
    pmi.barrier()
    value = pmi.get("key")
    pmi.close()
    return value


def test_damaged_lines():
    assert converse(ANSWERS) == "hi"
    random, failures = Random(SEED), 0
    for _ in range(5000 * ROUNDS):
        lines = list(ANSWERS)
        place = random.randrange(len(lines))
        lines[place] = mutated(random, [lines[place]])
        try:
            converse(lines)
        except OSError as error:
            assert error.errno == errno.EPROTO, lines
            assert error.strerror.isprintable() and len(error.strerror) < 400, lines
            failures += 1
    assert failures


def test_a_value_without_end_is_given_up():
    endless = [f"cmd=get_result rc=0 value={'61' * 500}\n"] * 20_000
    with refused(errno.EPROTO, "garbled the value of key"):
        converse(ANSWERS[:5] + endless)
