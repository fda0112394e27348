import pytest

from fluxres.model.fairshare import Member, Weights, decayed, standings, usage_of

A, B, C = Member("x", 1), Member("x", 2), Member("y", 3)


def factors(usage, waiting=(), **shares):
    return {member: one.factor for member, one in standings(usage, waiting, **shares).items()}


def test_using_just_ones_share_gives_one_half():
    one, two = Member("", 1), Member("", 2)
    assert factors({one: 30, two: 10}, user_shares={1: 3, 2: 1}.get) == {one: 0.5, two: 0.5}
    assert factors({one: 30}, [two]) == {one: pytest.approx(1 / 3), two: 1}


def test_a_user_bears_a_part_of_the_accounts_usage():
    got = factors({A: 100}, [B, C])
    assert got[A] < got[B] < got[C] == 1
    assert factors({A: 100}, [B, C], account_shares={"x": 9, "y": 1}.get)[B] > got[B]


def test_usage_is_the_same_however_it_is_cut_into_jobs():
    halves = decayed(usage_of(4, 50, 100), 50, 100) + usage_of(4, 50, 100)
    assert halves == pytest.approx(usage_of(4, 100, 100))
    assert usage_of(4, 10, 1e9) == pytest.approx(40)


def test_urgency_comes_before_fair_share_and_age_stops_counting():
    weights = Weights(max_age_s=100)
    assert weights.priority(17, 0, 0) > weights.priority(16, 1, 100) > weights.priority(16, 1, 0)
    assert weights.priority(16, 1, 100) == weights.priority(16, 1, 1e9)
    assert weights.priority(0, 1, 100) == 0
