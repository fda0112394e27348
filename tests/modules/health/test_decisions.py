"""The schedule and the verdicts, with no broker."""

import random

import pytest
from msgspec.structs import replace

from fluxres.config.health import Health
from fluxres.messages.resource import check_reason
from fluxres.model import Hostlist, IdSet, decode_r
from fluxres.model.idset import EMPTY
from fluxres.modules.health import nhc
from fluxres.modules.health.service import MAX_OUTPUT_BYTES, fault_of
from fluxres.modules.resource import drain, events
from fluxres.modules.resource.eventlog import DEFINITION, Draft
from fluxres.modules.resource.health import verdicts
from fluxres.modules.resource.health.schedule import EVERYONE, Schedule, absent, turns
from fluxres.modules.resource.health.verdicts import FLAPPING, Memory
from fluxres.modules.resource.state import State
from fluxres.process.run import Outcome
from tests.modules.resource.pure import Site, inventory_of


def lift(draft, order):
    drain.post(draft, events.Undrain, order, id=0)


def overrule(draft, order):
    drain.post(draft, events.Undrain, order, cause=events.OVERRULED)


class Cluster:
    def __init__(self, size=4, **keys):
        self.health = Health(("check",), **{"max_percent": 100} | keys)
        self.memory, self.now, self.all = Memory(), 1.0, IdSet.below(size)
        self.proven = self.all
        entry = {"rank": str(self.all), "children": {"core": "0"}}
        hosts = str(Hostlist(f"n{rank}" for rank in range(size)))
        given = decode_r({"version": 1, "execution": {"R_lite": [entry], "nodelist": [hosts]}})
        self.state = State(
            inventory=inventory_of(given), resources=given, online=self.all, logged_up=self.all
        )

    def draft(self):
        return Draft(DEFINITION, self.state, self.state.seq, self.now)

    def judge(self, found):
        """Returns the names of the events."""
        draft = self.draft()
        self.memory = verdicts.judge(draft, found, self.health, self.memory, 0, self.proven)
        self.state, self.now = draft.state, self.now + 1
        return [record.name for record in draft.records]

    def order(self, verb, rank, source="admin"):
        order = drain.Order(IdSet([rank]), 0, "by hand", "overwrite", source)
        verb(draft := self.draft(), order)
        self.state = draft.state

    def flap(self, times):
        for _ in range(times):
            self.judge({0: "bad"})
            self.judge({0: ""})

    def drains(self, rank):
        return {
            d.source: d.reason for d, ranks in self.state.drains.groups.items() if rank in ranks
        }


def test_a_pass_lifts_only_its_own_drain():
    cluster = Cluster()
    cluster.order(drain.drain, 0)
    assert cluster.judge({0: ""}) == []
    cluster.judge({0: "bad"})
    assert cluster.drains(0) == {"admin": "by hand", "health": "bad"}
    assert cluster.judge({0: ""}) == ["undrain"]
    assert cluster.drains(0) == {"admin": "by hand"}


def test_equal_verdicts_share_their_events():
    cluster = Cluster(16384)
    assert cluster.judge(dict.fromkeys(cluster.all, "bad")) == ["drain", "down"]
    assert cluster.judge(dict.fromkeys(cluster.all, "bad")) == []
    assert cluster.judge(dict.fromkeys(cluster.all, "")) == ["undrain", "up"]


def test_output_that_keeps_changing_is_logged_a_few_times():
    cluster = Cluster()
    events = [name for n in range(100) for name in cluster.judge({0: f"load {n}"})]
    assert (events.count("drain"), cluster.drains(0)) == (4, {"health": "load 3"})


def test_a_flapping_node_stays_drained_until_an_admin_gives_it_a_new_start():
    cluster = Cluster()
    for _ in range(2):
        cluster.flap(3)
        assert cluster.drains(0) == {}
        cluster.flap(1)
        assert cluster.judge({0: "worse"}) == []
        assert cluster.drains(0) == {"health": FLAPPING + "bad"}
        cluster.order(overrule, 0)


def test_an_unlatched_node_stays_drained_until_it_passes_and_counts_from_0():
    cluster = Cluster()
    cluster.flap(4)
    verdicts.unlatch(draft := cluster.draft(), cluster.all, 0)
    cluster.state = draft.state
    assert cluster.drains(0) == {"health": "bad"}
    cluster.flap(3)
    assert cluster.drains(0) == {}


def test_flaps_are_forgotten_with_time():
    cluster = Cluster(flap_window_s=100)
    for _ in range(5):
        cluster.flap(3)
        cluster.now += 100
    assert cluster.drains(0) == {}


def test_with_no_flaps_allowed_the_first_drain_stays():
    cluster = Cluster(max_flaps=0)
    cluster.flap(1)
    assert cluster.drains(0) == {"health": FLAPPING + "bad"}


@pytest.mark.parametrize(
    ("size", "keys", "drained"),
    [(1, {}, 1), (3, {}, 1), (16, {}, 4), (9, {"max_percent": 0}, 1), (9, {"max_nodes": 5}, 5)],
)
def test_the_cap(size, keys, drained):
    cluster = Cluster(size, **{"max_percent": 25} | keys)
    cluster.judge(dict.fromkeys(cluster.all, "bad"))
    assert cluster.state.drains.ranks == IdSet.below(drained)
    assert cluster.memory.capped == cluster.all - IdSet.below(drained)


def test_the_cap_spares_no_node_that_has_never_passed():
    cluster = Cluster(8, max_nodes=2)
    cluster.proven = IdSet.parse("0-3")
    cluster.judge(dict.fromkeys(cluster.all, "bad"))
    assert (str(cluster.state.drains.ranks), str(cluster.memory.capped)) == ("4-7", "0-3")


def test_the_cap_spares_no_node_that_is_out_of_service_already():
    cluster = Cluster(max_nodes=1)
    cluster.judge({0: "bad"})
    cluster.order(drain.drain, 1)
    cluster.judge({1: "bad", 2: "bad"})
    assert (str(verdicts.drained(cluster.state)), str(cluster.memory.capped)) == ("0-1", "2")


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_flap_count_follows_its_host_through_a_restart(is_checkpointed):
    site = Site()
    for _ in range(2):
        site.order("drain", IdSet([1]), "bad", source="health")
        site.order("undrain", IdSet([1]), source="health")
    if is_checkpointed:
        site.checkpoint()
    site.restart(["n1", "n0"])
    assert [site.state.flaps.recent(rank, since=0) for rank in (0, 1)] == [2, 0]


def test_a_pass_makes_room_under_the_cap():
    cluster = Cluster(max_nodes=1)
    cluster.judge({0: "bad", 1: "bad", 2: "bad"})
    cluster.judge({0: "", 1: "bad", 2: ""})
    assert (cluster.state.drains.ranks, cluster.memory.capped) == (IdSet([1]), EMPTY)


def test_ranks_that_are_set_aside_are_neither_checked_nor_judged():
    cluster = Cluster(5)
    cluster.order(drain.drain, 0, "maintenance")
    inventory = cluster.state.inventory.with_targets(removed=IdSet([1]))
    cluster.state = replace(
        cluster.state, inventory=inventory, excluded=IdSet([2]), online=cluster.all - IdSet([3])
    )
    assert Schedule(EVERYONE).start(cluster.state, 10) == IdSet([4])
    cluster.judge(dict.fromkeys(cluster.all, "bad"))
    assert verdicts.drained(cluster.state) == IdSet([4])


@pytest.mark.parametrize("size", [1, 5, 100, 16384])
def test_a_period_checks_each_rank_once_in_even_turns(size):
    state, schedule = Cluster(size).state, Schedule(EMPTY)
    schedule.on_judged(schedule.start(state, size))
    blocks = []
    for _ in range(turns(size)):
        schedule.turn(size)
        blocks.append(schedule.start(state, size))
        schedule.on_judged(blocks[-1])
    assert [rank for block in blocks for rank in block] == list(range(size))
    assert max(map(len, blocks)) - min(map(len, blocks)) <= 1


def test_a_check_that_still_runs_misses_its_turn():
    state, schedule = Cluster(1).state, Schedule(EVERYONE)
    running = schedule.start(state, 1)
    schedule.turn(1)
    assert schedule.start(state, 1) == EMPTY
    schedule.on_judged(running)
    assert schedule.start(state, 1) == EMPTY


@pytest.mark.parametrize("seed", range(10))
def test_no_story_passes_the_cap_or_touches_another_drain(seed):
    rng, cluster = random.Random(seed), Cluster(8, max_nodes=3)
    for _ in range(200):
        verb = rng.choice([drain.drain, lift, overrule])
        cluster.order(verb, rng.randrange(8), rng.choice(["admin", "maintenance"]))
        before, out = cluster.state.drains.by_source, cluster.state.drains.ranks
        found = {rank: rng.choice(["", "a", "b"]) for rank in rng.sample(range(8), 4)}
        cluster.judge(found)
        held = verdicts.drained(cluster.state)
        assert {**cluster.state.drains.by_source, "health": 0} == {**before, "health": 0}
        assert len(held) <= 3 or held <= out
        failed = IdSet(rank for rank in found if found[rank]) - absent(cluster.state)
        assert failed <= held ^ cluster.memory.capped


@pytest.mark.parametrize(
    ("outcome", "fault"),
    [
        (Outcome(0, b"all is well"), ""),
        (Outcome(1, b" =cmd()\n\x1b[2Jtwo\r\n"), "=cmd()\n\x1b[2Jtwo"),
        (Outcome(1, b"a\0b\xff"), "a\ufffdb\ufffd"),
        (Outcome(3, b" \n"), "health check exited with status 3"),
        (Outcome(-9, b"so far"), "health check was killed by signal 9 (Killed): so far"),
        (Outcome(None), "health check timed out after 1m"),
    ],
)
def test_the_words_of_a_fault(outcome, fault):
    assert fault_of(outcome, 60) == fault


@pytest.mark.parametrize(
    ("words", "missing"),
    [
        ("-t 30 -c gone.conf MARK_OFFLINE=0", "gone.conf"),
        ("CONFFILE=gone.conf", "gone.conf"),
        ("-ac there.conf", ""),
        ("-c gone.conf -e true", ""),
        ("-D elsewhere", ""),
    ],
)
def test_nhc_needs_the_config_that_it_is_given(tmp_path, monkeypatch, words, missing):
    monkeypatch.chdir(tmp_path)
    for name in ("nhc", "other", "there.conf"):
        (tmp_path / name).touch(0o755)
    assert nhc.missing_config(["./nhc", *words.split()]) == missing
    assert nhc.missing_config(["./other", *words.split()]) == ""


def test_the_longest_fault_is_a_valid_reason():
    fault = fault_of(Outcome(-11, b"\xff" * MAX_OUTPUT_BYTES, truncated=True), 60)
    check_reason(FLAPPING + fault)
    assert " [...] " in fault
