"""The membership machine, in virtual time."""

import random

import pytest

from fluxres.broker.overlay.membership import ORPHAN_GRACE_S, Membership, Report, Timing
from fluxres.model.idset import EMPTY, IdSet

TIMING = Timing(heartbeat_s=2, torpid_s=30, offline_s=50)


class Parent:
    """Rank 0. Each child is heard at every heartbeat, unless it is in `mute`."""

    def __init__(self, **subtrees):
        self.now, self.mute, self.members = 0.0, set(), Membership(TIMING, 0.0)
        self.members.come_online(IdSet([0]))
        for ranks in subtrees.values():
            self.attach(ranks)
        self.members.take_report()

    def attach(self, ranks, incarnation=1, torpid=""):
        online = IdSet.parse(ranks)
        assert self.members.join(online.first, incarnation, self.now)
        self.members.update(online.first, Report(online, IdSet.parse(torpid), {}))

    def lose(self, rank, incarnation=1):
        self.members.lose(rank, incarnation, "link closed", self.now)

    def run(self, seconds):
        for _ in range(int(seconds / TIMING.heartbeat_s)):
            self.now += TIMING.heartbeat_s
            for rank, child in self.members.children.items():
                if rank not in self.mute:
                    self.members.hear(rank, child.incarnation, self.now)
            self.members.tick(self.now)

    def news(self):
        """Online, torpid and those that left, or None."""
        if report := self.members.take_report():
            left = {cause: str(ranks) for cause, ranks in report.left.items()}
            return str(report.online), str(report.torpid), left
        return None


@pytest.fixture
def parent():
    return Parent(router="1,3-4", leaf="2")


def test_silence_makes_a_subtree_torpid_and_then_its_root_offline(parent):
    parent.mute = {1}
    parent.run(30)
    assert parent.news() is None
    parent.run(2)
    assert parent.news() == ("0-4", "1,3-4", {})
    parent.run(20)
    assert parent.news() == ("0,2-4", "3-4", {"silent": "1"})


def test_the_ranks_behind_a_lost_router_have_a_while_to_attach(parent):
    parent.lose(1)
    assert parent.news() == ("0,2-4", "3-4", {"link closed": "1"})
    parent.run(ORPHAN_GRACE_S - 2)
    parent.attach("3")
    assert parent.news() == ("0,2-4", "4", {})
    parent.run(2)
    assert parent.news() == ("0,2-3", "", {"did not attach again": "4"})


def test_a_new_incarnation_replaces_the_old_whose_words_no_longer_count(parent):
    parent.attach("2", incarnation=2)
    assert parent.news() == ("0-4", "", {"restarted": "2"})
    assert not parent.members.join(2, 1, parent.now)
    assert not parent.members.hear(2, 1, parent.now)
    parent.lose(2, incarnation=1)
    assert parent.news() is None


def test_a_rank_that_has_moved_is_not_taken_from_its_new_place(parent):
    parent.attach("3")
    assert parent.members.child_toward(3) == 3
    parent.members.update(1, Report(IdSet([1, 4]), EMPTY, {"link closed": IdSet([3])}))
    assert parent.news() is None


def test_the_way_to_a_rank_is_where_it_is_lively(parent):
    parent.lose(1)
    parent.attach("3")
    parent.attach("1,3-4", incarnation=2, torpid="3-4")
    assert [parent.members.child_toward(rank) for rank in (1, 3, 4, 9)] == [1, 3, 1, None]


def test_its_own_pause_is_not_counted_against_children_or_orphans(parent):
    parent.lose(1)
    parent.news()
    parent.now += 3600
    parent.members.tick(parent.now)
    assert parent.news() is None


@pytest.mark.parametrize("ticks_first", [False, True])
def test_children_that_gave_up_on_it_during_a_pause_may_come_back(parent, ticks_first):
    parent.now += 3600
    if ticks_first:
        parent.members.tick(parent.now)
    parent.lose(2)
    parent.attach("1,3-4", incarnation=2)
    assert parent.news() == ("0-4", "2", {})
    parent.run(ORPHAN_GRACE_S + 2)
    assert parent.news() == ("0-1,3-4", "", {"did not attach again": "2"})
    parent.lose(1, incarnation=2)
    assert parent.news()[2] == {"link closed": "1"}


def misbehave(rng, parent, incarnation):
    rank = rng.randint(1, 4)
    child = parent.members.children.get(rank)
    match rng.choice(["attach", "attach", "lose", "mute", "run", "pause", "stale"]):
        case "attach":
            below = IdSet([rank, *rng.sample(range(rank, 12), 3)])
            parent.attach(str(below), incarnation)
        case "lose" if child:
            parent.lose(rank, child.incarnation)
        case "mute":
            parent.mute ^= {rank}
        case "run":
            parent.run(rng.choice([2, 20, 40]))
        case "pause":
            parent.now += rng.choice([5, 100])
        case "stale":
            parent.lose(rank, 0)


def test_reports_stay_true_through_random_faults():
    for seed in range(300):
        rng, parent = random.Random(seed), Parent()
        members, told = parent.members, IdSet([0])
        for step in range(1, 40):
            misbehave(rng, parent, step)
            if report := members.take_report():
                left = IdSet.union_of(report.left.values())
                assert left <= told and report.torpid <= report.online, seed
                told = report.online
            assert told == members.online, seed
            for rank in members.online - members.torpid - IdSet([0]):
                assert not members.children[members.child_toward(rank)].silent, seed
        parent.run(2 * (TIMING.offline_s + ORPHAN_GRACE_S))
        assert not parent.mute & members.children.keys(), seed
        attached = IdSet.union_of(child.online for child in members.children.values())
        assert (members.online, members.torpid) == (attached | IdSet([0]), EMPTY), seed
