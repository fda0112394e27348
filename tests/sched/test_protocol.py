import errno

import pytest

from fluxres.client.view import ResourceUpdate
from fluxres.model import IdSet, decode_r, encode_r
from fluxres.model.idset import EMPTY
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from fluxres.sched import Job
from fluxres.sched.backfill import Backfill
from fluxres.sched.driver import Driver
from fluxres.sched.harness import cluster
from fluxres.sched.protocol import Protocol
from fluxres.wire.message import NORESPONSE, REQUEST, Message, json_payload

NODE = cluster(cores=2, memory="1K")


class Manager:
    def __init__(self, *, eager=False, complete=True):
        self.driver = Driver(Backfill())
        self.driver.plugin.eager = eager
        self.protocol = Protocol(self.driver)
        ranks = NODE.ranks
        self.driver.update(
            ResourceUpdate(NODE, ranks, {}, complete, EMPTY, ranks, EMPTY, ranks, EMPTY)
        )

    def send(self, topic, **body):
        self.protocol.receive(Message(REQUEST, f"sched.{topic}", json_payload(body), NORESPONSE))
        return [response.json() for response in self.protocol.decide()]

    def alloc(self, id, duration_s=0, **demand):
        spec = encode_jobspec(Jobspec(Demand(**demand), ("true",), duration_s=duration_s))
        return self.send("alloc", id=id, priority=16, userid=0, t_submit=0, jobspec=spec)


def test_a_grant_has_exactly_what_the_job_gets():
    manager = Manager()
    (one,), (two,) = manager.alloc(1, memory_bytes=1000), manager.alloc(2, memory_bytes=24)
    assert (one["id"], one["type"]) == (1, 0)
    assert decode_r(one["R"]) == cluster(cores=1, memory="1000B")
    assert decode_r(two["R"]).memory_bytes == 24


def test_a_refused_grant_comes_again():
    manager = Manager()
    granted = manager.alloc(1, cores=2)
    assert manager.send("free", id=1) == []
    assert manager.alloc(1, cores=2) == granted


def test_only_a_waiting_job_is_canceled():
    manager = Manager()
    manager.alloc(1, cores=2)
    assert manager.alloc(2) == []
    assert manager.send("cancel", id=1) == manager.send("free", id=9) == []
    assert manager.send("cancel", id=2) == [{"id": 2, "type": 3}]
    assert manager.send("free", id=1) == []


def test_the_head_is_annotated_once_with_the_end_of_an_adopted_job():
    manager = Manager()
    manager.driver.adopt(Job(1, Demand()), cluster(cores=1)._replace(expiration=50.0))
    manager.alloc(2, cores=2)
    (note,) = manager.alloc(3)
    assert (note["id"], note["type"], note["annotations"]["sched"]["t_estimate"]) == (2, 1, 50)
    assert manager.alloc(4) == []


@pytest.mark.parametrize("eager", [False, True])
def test_only_an_eager_plugin_schedules_before_the_base_set(eager):
    assert len(Manager(eager=eager, complete=False).alloc(1)) == eager


def test_a_bad_jobspec_is_denied_and_an_unknown_topic_refused():
    manager = Manager()
    (denial,) = manager.send("alloc", id=1, priority=16, userid=0, jobspec={"version": 2})
    assert denial["type"] == 2 and "version" in denial["note"]
    manager.protocol.receive(Message(REQUEST, "sched.nosuch"))
    assert [response.number for response in manager.protocol.decide()] == [errno.ENOSYS]


def test_a_job_gives_back_some_of_its_ranks():
    manager, both = Manager(), cluster(2, cores=2)
    manager.driver.adopt(Job(1, Demand(4)), both)
    assert manager.alloc(2) == []
    (grant,) = manager.send("free", id=1, R=encode_r(both.select(IdSet([0]))), final=False)
    assert (grant["id"], str(manager.driver.plugin.running[1])) == (2, "rank1/core[0-1]")


def test_a_successor_holds_what_the_ended_job_held():
    manager = Manager()
    (first,) = manager.alloc(1, cores=2)
    manager.alloc(2, cores=2), manager.alloc(3, cores=2), manager.alloc(4, cores=2)
    assert manager.send("succession", jobs=[[1, 2, 5.0, 0.0], [2, 3, 6.0, 66.0]]) == [{}]
    placement = decode_r(first["R"])._replace(starttime=6.0, expiration=66.0)
    assert manager.driver.plugin.running == {3: placement}
    assert [answer["id"] for answer in manager.send("free", id=3)] == [4]


def test_what_was_granted_to_a_successor_meanwhile_goes_to_the_next_job():
    manager = Manager()
    _, (void,), _ = manager.alloc(1), manager.alloc(2), manager.alloc(3)
    confirmation, grant = manager.send("succession", jobs=[[1, 2, 5.0, 0.0]])
    assert (confirmation, grant) == ({}, void | {"id": 3})
