"""RFC 27 as a scheduler sees it that does not use the plugin base."""

import errno

import pytest

from tests.errors import refused
from tests.instance import wait_for
from tests.modules.job_manager.raw_scheduler import ANNOTATE, CANCEL, DENY, SUCCESS, r_of
from tests.modules.job_manager.work import ended, row, scheduler, submit


async def test_a_job_is_asked_for_listed_in_hello_and_freed(flux, raw, gate):
    client = flux.client()
    submit(client, gate.script)
    assert await raw.shake_hands() == ([], {"count": 1})
    request = await raw.expect("sched.alloc", 1)
    assert request.json().keys() == {"id", "priority", "userid", "t_submit", "jobspec"}
    assert "environment" not in request.json()["jobspec"]["attributes"]["system"]
    await raw.answer(request, SUCCESS, R=r_of("2"))
    (job,), _ = await raw.shake_hands()
    assert job["R"]["execution"]["R_lite"] == r_of("2")["execution"]["R_lite"]
    gate.open()
    freed = (await raw.expect("sched.free", 1)).json()
    assert freed == {"id": 1, "R": job["R"], "final": True, "result": "completed"}
    with refused(errno.EBUSY, "started by hand"):
        client.rpc("job-manager.sched-use", {"name": "fcfs"})


async def test_a_limit_holds_requests_back_and_notes_reach_the_user(flux, raw):
    client = flux.client()
    submit(client, cc="1-2")
    await raw.shake_hands(mode="limited", limit=1)
    first = await raw.expect("sched.alloc", 1)
    await raw.answer(first, ANNOTATE, annotations={"sched": {"reason_pending": "lunch"}})
    assert row(client, 1)["reason"] == "lunch"
    client.rpc("job-manager.cancel", {"ids": [1]})
    await raw.expect("sched.cancel", 1)
    await raw.answer(first, CANCEL)
    await raw.answer(await raw.expect("sched.alloc", 2), DENY, note="not today")
    assert ended(client, 2) == ("failed", "the scheduler raw denied it: not today")


async def test_a_grant_that_crosses_a_cancel_is_freed(flux, raw):
    client = flux.client()
    await raw.shake_hands()
    request = await raw.expect("sched.alloc", submit(client))
    client.rpc("job-manager.cancel", {"ids": [1]})
    await raw.answer(request, SUCCESS, R=r_of("0"))
    await raw.expect("sched.cancel", 1)
    await raw.expect("sched.free", 1)
    assert row(client, 1)["t_start"] is None


@pytest.mark.parametrize("grant", [{}, {"R": 5}, {"R": r_of("9")}, {"R": r_of("")}])
async def test_a_malformed_grant_is_freed_and_asked_for_again(flux, raw, grant):
    client = flux.client()
    await raw.shake_hands()
    await raw.answer(await raw.expect("sched.alloc", submit(client)), SUCCESS, **grant)
    await raw.expect("sched.free", 1)
    await raw.answer(await raw.expect("sched.alloc", 1), SUCCESS, R=r_of("0"))
    assert ended(client, 1) == ("completed", "")


async def test_an_error_response_suspends_scheduling_until_the_next_handshake(flux, raw):
    client = flux.client()
    await raw.shake_hands()
    await raw.send((await raw.expect("sched.alloc", submit(client))).refuse(errno.EIO, "oops"))
    wait_for(lambda: scheduler(client)["state"] != "running")
    assert await raw.shake_hands() == ([], {"count": 1})
    await raw.expect("sched.alloc", 1)
