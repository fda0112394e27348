"""Whom the health check's cap protects, as brokers come and go."""

from tests.instance import wait_for
from tests.modules.resource.queries import await_status


def test_brokers_that_outlast_rank_0_stay_protected_and_new_ones_must_pass(system):
    site = system(3, 'health = {command = ["test", "!", "-e", "broken"], period = "1h"}').boot()
    (site.folder / "broken").touch()
    site.brokers[0].kill()
    site.start(0)
    client = site.client()

    def states():
        health = client.rpc("resource.health")
        return [health[state] for state in ("never_passed", "drained", "capped")]

    # The cap is one node, which rank 0 takes unless another is judged before it.
    wait_for(lambda: states() in (["0", "0", "1-2"], ["0", "0-1", "2"], ["0", "0,2", "1"]))
    await_status(client, up=states()[2])
    site.brokers[1].kill()
    site.brokers[2].kill()
    site.start(1, 2)
    wait_for(lambda: states() == ["0-2", "0-2", ""])
    await_status(client, up="")
