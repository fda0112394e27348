"""Which jobs a listing finds, among those in memory and those in the store."""

import os

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import ended, nodes, row, submit

HELD = list(range(5, 505))


@pytest.fixture(scope="module")
def client(module_instance):
    client = module_instance("--size", 2, *nodes("n[0-1]", "0")).client()
    ended(client, submit(client, name="train-a", slots=2))
    ended(client, submit(client, "exit 1", name="train-b"))
    submit(client, "exec sleep 1000", name="serve")
    wait_for(lambda: row(client, 3)["state"] == "running")
    client.rpc("job-manager.cancel", {"ids": [submit(client, urgency=0)]})
    submit(client, urgency=0, cc="1-500", name="copy-{cc}")
    return client


def found(client, **query):
    return [job["id"] for page in client.stream("job-manager.list", query) for job in page["jobs"]]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({}, [3, *HELD]),
        ({"all": True}, [1, 2, 3, 4, *HELD]),
        ({"ids": [5, 2, 5]}, [2, 5]),
        ({"states": ["failed", "running"]}, [2, 3]),
        ({"states": ["canceled"]}, [4]),
        ({"all": True, "name": "train-*"}, [1, 2]),
        ({"name": "copy-7"}, [11]),
        ({"all": True, "userid": os.getuid() + 1}, []),
        ({"all": True, "hosts": "N1"}, [1]),
        ({"all": True, "newest": 502}, [3, 4, *HELD]),
        ({"all": True, "name": "train-*", "newest": 1}, [2]),
    ],
)
def test_each_filter(client, query, ids):
    assert found(client, **query) == ids


def test_the_filters_of_time(client):
    second = row(client, 2)
    assert found(client, since=second["t_submit"], until=second["t_end"]) == [2]
