"""Rank 0 dies between granting a rank and the attach."""

import sys

from tests.instance import error_line, run

JOIN = """
import os, select, signal, sys
from fluxres.cli import join
from fluxres.cli.main import main

def request_and_kill(*args, request=join.request_rank, **options):
    place, root = request(*args, **options), os.pidfd_open(int(os.environ["ROOT_PID"]))
    signal.pidfd_send_signal(root, signal.SIGKILL)
    select.select([root], [], [])
    return place

join.request_rank = request_and_kill
sys.exit(main())
"""


def test_join_fails_and_does_not_wait_for_a_rank_0_that_will_not_be_back(instance):
    running = instance()
    env = running.env() | {"ROOT_PID": str(running.pid(0))}
    result = run(sys.executable, "-c", JOIN, "join", "--host", "late", env=env, check=False)
    assert error_line(result).startswith("cannot attach to rank 0 at ipc://")
