"""Two streams arrive in either order, and no rank is up before it is known."""

import itertools

import pytest

from fluxres.client.view import View


def discovered(ranks, inventory_seq, cores="0-3", **more):
    nodelist = [f"n[{ranks}]"] if ranks else [""]
    entries = [{"rank": ranks, "children": {"core": cores}}] if ranks else []
    r = {"version": 1, "execution": {"R_lite": entries, "nodelist": nodelist}}
    response = {"resources": r, "complete": True, "missing": "", "inventory_seq": inventory_seq}
    return lambda view: view.on_discover(response | more)


def monitored(up, inventory_seq, **why):
    response = {"up": up, "down": ",".join(why.values()), "why": why}
    return lambda view: view.on_monitor(response | {"inventory_seq": inventory_seq})


def changes(update):
    names = ("added", "removed", "went_up", "went_down")
    return {name: str(getattr(update, name)) for name in names if getattr(update, name)}


@pytest.fixture
def view():
    view = View()
    discovered("0-1", 5)(view)
    assert changes(monitored("0-1", 5, unknown="2")(view)) == {"added": "0-1", "went_up": "0-1"}
    return view


@pytest.mark.parametrize("order", [1, -1], ids=["discover first", "monitor first"])
def test_the_earlier_response_is_held_for_the_later(view, order):
    first, second = [discovered("2", 9), monitored("2", 9)][::order]
    assert first(view) is None
    assert changes(second(view)) == {"added": "2", "went_up": "2"}


@pytest.mark.parametrize("places", list(itertools.combinations(range(6), 3)), ids=str)
def test_every_interleaving_ends_in_one_view(view, places):
    discovers = iter([discovered("2", 7), discovered("3", 9), discovered("4", 11)])
    monitors = iter([monitored("2", 7), monitored("3-4", 11), monitored("", 11, drained="0")])
    for place in range(6):
        if update := next(discovers if place in places else monitors)(view):
            assert update.up <= update.resources.ranks
    assert (str(view.last.resources.ranks), str(view.last.up)) == ("0-4", "1-4")


def test_the_pieces_of_an_answer_come_as_one_update(view):
    assert monitored("2-3", 9)(view) is None
    assert discovered("2", None)(view) is None
    assert changes(discovered("3", 9)(view)) == {"added": "2-3", "went_up": "2-3"}


def test_a_new_cause_is_news_and_a_repeated_one_is_not(view):
    assert changes(monitored("", 5, drained="1")(view)) == {"went_down": "1"}
    assert monitored("", 5, drained="1")(view) is None
    assert changes(monitored("", 5, offline="1")(view)) == {"went_down": "1"}
    assert set(view.last.why) == {"offline", "unknown"}


def test_replaced_and_removed_ranks(view):
    monitored("", 9, unknown="0")(view)
    update = discovered("1", 9, cores="0-7", removed="0")(view)
    assert changes(update) == {"added": "1", "removed": "0"}
    assert update.resources.ncores == 8


def test_new_snapshots_tell_only_what_changed_meanwhile(view):
    view.reopen()
    discovered("0-1", 20)(view)
    assert changes(monitored("0", 20, drained="1", unknown="2")(view)) == {"went_down": "1"}
