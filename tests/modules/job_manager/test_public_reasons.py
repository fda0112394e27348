"""What a guest reads of the reasons of others' jobs."""

from fluxres.wire.message import STREAMING
from tests.instance import wait_for
from tests.modules.job_manager.work import ended, nodes, row, submit
from tests.wire.raw import RawClient


def test_a_guest_reads_our_words_and_none_of_the_notes(instance, gate):
    flux = instance(*nodes(), "--conf", "access.allow-guest-user=true")
    client = flux.client()
    failed = submit(client, "exit 3")
    ended(client, failed)
    canceled, held = (submit(client, urgency=0) for _ in range(2))
    client.rpc("job-manager.cancel", {"ids": [canceled], "note": "secret"})
    ended(client, canceled)
    requeued = submit(client, gate.script, requeue=1)
    gate.await_tasks()
    client.rpc("resource.down", {"targets": "0", "reason": "secret"})
    wait_for(lambda: "attempt 1 ended" in row(client, requeued)["reason"])
    whole = {id_: row(client, id_)["reason"] for id_ in (canceled, requeued)}
    assert all("secret" in reason for reason in whole.values())
    with RawClient(flux.uri) as raw:
        raw.request("job-manager.list", {"all": True}, userid=7, rolemask=0x2, flags=STREAMING)
        seen = {}
        while not (response := raw.receive()).number:
            seen |= {job["id"]: job["reason"] for job in response.json()["jobs"]}
    assert seen == {
        failed: "exit status 3",
        canceled: whole[canceled].partition(":")[0],
        held: "is held",
        requeued: whole[requeued].partition("; attempt")[0],
    }
