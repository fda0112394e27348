from fluxres.modules.pool.state import Granted, PoolState
from fluxres.store.events import Record


def test_a_lease_whose_release_was_lost_gives_way():
    state = PoolState()
    for seq, key, items in [(1, "x", ["0", "1"]), (3, "y", ["0"])]:
        state.apply(Record.of(seq, 1.0, Granted(key, {"a": items}, "", 0, 1.0)))
    again = PoolState.unpack(state.pack())
    assert (list(again.leases), again.held, again.last_fence) == (["y"], {"a": {"0": "y"}}, 3)
