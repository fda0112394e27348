"""Work grows in proportion to the input. It is counted in calls, which no load can disturb."""

import cProfile
import io
import json

import pytest

from fluxres.config.static import read_entries
from fluxres.model import Hostlist, encode_r
from fluxres.model.graph import read_document, read_documents
from fluxres.model.setops import difference, union
from fluxres.model.sources import Source, merge
from tests.config.files import r_of


def differing(count):
    """No two nodes have anything in common, and their names don't fold."""
    return read_entries(
        [
            {"hosts": f"n{i}x", "cores": f"0-{i}", "memory": f"{i + 1}G", "properties": [f"p{i}"]}
            for i in range(count)
        ]
    )


def overlapping_entries(count):
    return read_entries([{"hosts": f"n{i // 2}", "cores": str(i)} for i in range(2 * count)])


def shared_hosts(count):
    return read_entries([{"hosts": f"n{i},n{i}", "cores": "0"} for i in range(count // 2)])


def r_against_config(count):
    r = read_document(io.BytesIO(json.dumps(encode_r(differing(count))).encode())).r
    sources = [Source("R", "R", r), Source("config", "config", differing(count))]
    return merge(sources, Hostlist(reversed(list(r.hosts)))).given


def many_documents(count):
    text = "".join(json.dumps(r_of(str(i), f"n{i}", core=f"0-{i}")) for i in range(count))
    return union(document.r for document in read_documents(io.BytesIO(text.encode())))


def groups_and_back(count):
    whole = differing(count)
    parts = whole.split(whole.ranks_by_properties().values())
    return difference(union(parts), parts[0].select(parts[1].ranks))


@pytest.mark.parametrize(
    "work",
    [overlapping_entries, shared_hosts, r_against_config, many_documents, groups_and_back],
)
def test_ten_times_the_nodes_take_ten_times_the_calls(work):
    def calls(count):
        with cProfile.Profile() as profile:
            assert work(count).nnodes == count
        return sum(function.callcount for function in profile.getstats())

    assert calls(1000) <= 12 * calls(100)
