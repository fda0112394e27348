import pytest

from fluxres.config.pools import read_pools
from fluxres.config.table import load_config
from fluxres.model.errors import InputError
from fluxres.model.pools import Supply

SIZED = "a.size=1"


def read(*settings):
    return read_pools(load_config(None, [f"pools.{setting}" for setting in settings]))


def test_each_kind_of_pool():
    pools = read("a.size=0", 'b.items=["x", " y "]', "c.size=3", "c.provider.acquire=get one")
    supplies = [Supply(0), Supply(2, ("x", "y")), Supply(3, (), provided=True)]
    assert [pool.supply for pool in pools.values()] == supplies
    assert pools["c"].provider.commands == {"acquire": ["/bin/sh", "-c", "get one"]}


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (["a.size=-1"], "-1 is out of range"),
        (["a=2"], "expected a table [pools.NAME]"),
        (["a={}"], "it has no size"),
        (["a.sise=1"], "did you mean 'size'"),
        (["a b.size=1"], "cannot name a pool"),
        (["a-b.size=1", "A_B.size=1"], "pool a-b has FLUXRES_POOL_A_B too"),
        (['a.items=["x", "X"]'], "stands twice"),
        (['a.items=["x,y"]'], "cannot name an item"),
        (['a.items=["x"]', "a.size=2"], "it has 1 items"),
        (['a.items=["x"]', "a.provider.acquire=x"], "its provider names the items"),
        ([SIZED, "a.provider.renew=x"], "cannot acquire"),
        ([SIZED, 'a.provider.acquire=["./absent"]'], "cannot run"),
        ([SIZED, "a.provider.plugin=absent.py"], "absent.py: No such file"),
        ([SIZED, f"a.provider.plugin={__file__}"], "has no function acquire"),
        ([SIZED, "a.provider.acquire=x", "a.provider.timeout=0s"], "must be over 0"),
        ([SIZED, "a.provider.acquire=x", "a.provider.ttl=5s"], "set a shorter heartbeat"),
    ],
)
def test_faults_name_the_key_and_the_cause(settings, text):
    with pytest.raises(InputError, match="pools") as caught:
        read(*settings)
    assert text in str(caught.value)
