import random
from collections import defaultdict

from fluxres.model.pools import Supply, wants_of
from fluxres.modules.pool.loans import Loan, plan
from fluxres.modules.pool.queue import Claim, Queue


class Pools:
    def __init__(self, **supplies):
        self.supplies, self.queue, self.held = supplies, Queue(), defaultdict(dict)
        self.asked = 0

    def ask(self, key, kind=0, **wants):
        self.asked += 1
        self.queue.add(claim := Claim(self.asked, 0, key, wants_of(wants.items()), kind=kind))
        return self.queue.place(claim)

    def serve(self, *released, now=0.0, take=()):
        for key in take:
            self.queue.take(key)
        for held in self.held.values():
            for item in [item for item, key in held.items() if key in released]:
                del held[item]
        granted = self.queue.serve(self.supplies, self.held, (), now)
        for claim, items in granted:
            for pool, names in items.items():
                assert self.held[pool].keys().isdisjoint(names)
                self.held[pool] |= dict.fromkeys(names, claim.key)
        return {claim.key: items for claim, items in granted}


def test_small_claims_do_not_starve_a_big_one():
    pools = Pools(a=Supply(2))
    places = [pools.ask("first", a=1), pools.ask("big", a=2), pools.ask("small", a=1)]
    assert places == [1, 2, 3]
    assert pools.serve() == {"first": {"a": ["0"]}}
    assert pools.serve("first") == {"big": {"a": ["0", "1"]}}
    assert pools.serve("big") == {"small": {"a": ["0"]}}


def test_several_pools_come_together_and_other_pools_are_not_held_up():
    pools = Pools(a=Supply(1), b=Supply(1), c=Supply(1))
    pools.ask("one", b=1)
    pools.ask("both", a=1, b=1)
    pools.ask("late", a=1)
    assert pools.ask("other", c=1) == 1
    assert list(pools.serve()) == ["one", "other"] and not pools.held["a"]
    assert pools.serve("one") == {"both": {"a": ["0"], "b": ["0"]}}


def test_a_claim_that_the_supply_is_too_small_for_steps_aside_and_keeps_its_place():
    pools = Pools(a=Supply(2))
    pools.ask("big", a=3)
    for key in "xyz":
        pools.ask(key, a=1)
    assert list(pools.serve()) == ["x", "y"]
    pools.supplies["a"] = Supply(3)
    assert pools.serve("x") == {}
    assert list(pools.serve("y")) == ["big"]


def test_shrinking_grants_nothing_until_it_fits():
    pools = Pools(a=Supply(3))
    for key in "wxyz":
        pools.ask(key, a=1)
    assert list(pools.serve()) == ["w", "x", "y"]
    pools.supplies["a"] = Supply(1)
    assert pools.serve("w", "x") == {}
    assert pools.serve("y") == {"z": {"a": ["0"]}}


def test_drained_and_unconfirmed_items_are_not_granted():
    pools = Pools(a=Supply(2, ("p", "q"), drained={"p": ""}), b=Supply(1, ("r",), provided=True))
    for key, wants in [("x", {"a": 1}), ("y", {"a": 1}), ("z", {"b": 1})]:
        pools.ask(key, **wants)
    assert pools.serve() == {"x": {"a": ["q"]}}


def test_random_claims_are_all_served_and_in_order_within_each_pool():
    rng, pools = random.Random(7), Pools(a=Supply(3), b=Supply(2, ("p", "q")), c=Supply(5))
    served, holders = defaultdict(list), []
    while pools.asked < 2000 or pools.queue.claims:
        if pools.asked < 2000:
            names = rng.sample("abc", rng.randint(1, 3))
            pools.ask(str(pools.asked), **{name: rng.randint(1, 2) for name in names})
        rng.shuffle(holders)
        for key, items in pools.serve(holders.pop() if holders else "").items():
            holders.append(key)
            for pool in items:
                served[pool].append(int(key))
                assert len(pools.held[pool]) <= pools.supplies[pool].size
        assert holders or not pools.queue.claims
    assert all(keys == sorted(keys) for keys in served.values())


def test_offers_hold_nothing_and_a_command_gives_them_a_head_start():
    pools = Pools(a=Supply(2))
    for key, kind in [("x", 1), ("y", 1), ("z", 1), ("small", 2), ("command", 0)]:
        pools.ask(key, kind, a=1)
    assert pools.serve() == {} and list(pools.queue.offers) == ["x", "y", "small"]
    assert list(pools.serve(take=["small"])) == ["small"]
    assert list(pools.serve(now=2.0)) == ["command"]
    assert pools.serve(now=2.0) == {} and list(pools.queue.offers) == ["x"]


def test_the_first_job_is_passed_only_until_it_has_had_cores():
    pools = Pools(a=Supply(1))
    for kind, key in enumerate(["wide", "x", "y"], 1):
        pools.ask(key, kind, a=1)
    pools.serve()
    assert list(pools.serve(take=["x"])) == ["x"]
    assert pools.serve(take=["wide"]) == {} and not pools.queue.offers
    assert list(pools.serve("x")) == ["wide"]


def test_only_the_oldest_loans_that_work_are_needed():
    x, y, z = loans = [Loan(item, item, "ready") for item in "xyz"]
    assert plan(loans, (), (), 8, 1) == ({x}, False)
    assert plan(loans, ["x"], (), 8, 3) == ({y, z}, True)
    assert plan(loans, ["x"], (), 1, 3) == (set(), False)
    assert plan(loans, ["x", "z"], ["y"], 8, 1) == ({y}, True)
    x.is_failing = True
    assert plan(loans, (), (), 8, 1) == ({y}, False)
    z.stage = "ending"
    assert plan(loans, (), (), 8, 5) == ({x, y}, False)


def test_an_item_whose_set_up_failed_is_kept_while_another_may_be_had():
    loans = bad, other = Loan("1", "x", "spoiled"), Loan("2")
    assert plan(loans, (), (), 8, 1) == ({bad}, True)
    assert plan(loans, (), (), 1, 1) == plan(loans, (), (), 8, 0) == (set(), False)
    other.is_failing = True
    assert plan(loans, (), (), 8, 1) == (set(), True)
    other.item, other.stage, other.is_failing = "y", "setup", False
    assert plan(loans, (), (), 8, 1) == ({bad, other}, False)
    other.stage = "ready"
    assert plan(loans, (), (), 8, 1) == ({other}, False)
