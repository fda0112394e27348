"""Tasks and the limit on open files."""

import os
import resource

from tests.modules.job_manager.work import ended, nodes, submit


def test_a_job_fails_with_the_reason_if_its_broker_cannot_hold_its_pipes(instance):
    flux = instance(*nodes(cores="0-63"))
    client = flux.client()
    ended(client, submit(client))
    most = max(map(int, os.listdir(f"/proc/{flux.pid(0)}/fd"))) + 16
    resource.prlimit(flux.pid(0), resource.RLIMIT_NOFILE, (most, most))
    reason = "rank 0: its broker has too many open files: raise 'ulimit -Hn'"
    assert ended(client, submit(client, "sleep 1000", slots=64)) == ("failed", reason)
    assert ended(client, submit(client)) == ("completed", "")
