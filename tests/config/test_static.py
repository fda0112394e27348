"""What [[resource.config]] entries give."""

import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from fluxres.config.static import read_entries
from fluxres.model import IdSet, decode_r
from tests.config.files import entry, site_of
from tests.instance import run
from tests.shared import needs_flux

ids = st.sampled_from(["", "0", "0-3", "5,4", "4,4"])
entries = st.fixed_dictionaries(
    {"hosts": st.lists(st.sampled_from(["n1", "n2", "n3", "n03", "x"]), min_size=1).map(",".join)},
    optional={
        "cores": ids,
        "gpus": ids,
        "memory": st.sampled_from(["1B", "2B"]),
        "properties": st.lists(st.sampled_from("ab")),
    },
)


@given(st.lists(entries, min_size=1, max_size=5))
def test_entries_update_their_targets_one_after_another(config):
    said = {}
    for one in config:
        seen = Counter()
        for host in one["hosts"].split(","):
            said.setdefault((host, seen[host]), []).append(one)
            seen[host] += 1
    resources = read_entries(config)
    assert [identity for _, identity in resources.nodes.identities()] == list(said)
    for rank, own in enumerate(said.values()):
        assert resources.shape_of(rank)[:2] == tuple(
            IdSet.union_of(IdSet.parse(one.get(key, ""), strict=False) for one in own)
            for key in ("cores", "gpus")
        )
        sizes = [None, *(int(one["memory"][:-1]) for one in own if "memory" in one)]
        assert resources.memory_of(rank) == sizes[-1]
        names = {name for one in own for name in one.get("properties", [])}
        assert set(resources.select(IdSet([rank])).properties) == names


@given(st.lists(entries, min_size=1, max_size=5))
def test_entries_of_distinct_hosts_give_the_same_when_one_is_repeated(config):
    apart = [one | {"hosts": f"r{i}n[0-{i % 3}]"} for i, one in enumerate(config)]
    assert read_entries(apart) == read_entries([*apart, apart[0]])


@needs_flux
def test_flux_reads_the_same_set(tmp_path):
    text = entry("n[4-9]", cores="0-7") + entry("n[5,6]", gpus="0-1", cores="[8]")
    text += entry("login,n1", cores="0") + entry("n[1,8-9]", properties=["debug"])
    ours = site_of(text).merged.given
    assert ours == decode_r(json.loads(run("flux", "R", "parse-config", tmp_path).stdout))
