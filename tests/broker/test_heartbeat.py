from fluxres.broker.overlay.heartbeat import (
    MAX_HOLD_S,
    MAX_JOIN_HOLD_S,
    MERGE_S,
    Pace,
    until_beat_s,
)


def reports(times, on_report=Pace.on_loss):
    """For the times of deaths or joins, each report's time, and those that it tells of."""
    pace, told = Pace(), []
    while times:
        now = times[0] + pace.delay_s(times[0])
        batch, times = [t for t in times if t <= now], [t for t in times if t > now]
        on_report(pace, len(batch), now)
        told.append((now, batch))
    return told


def test_a_lone_death_is_not_held_even_after_a_burst():
    told = reports([n / 1000 for n in range(512)] + [10.0, 10.5])
    assert told[-2:] == [(10.0 + MERGE_S, [10.0]), (10.5 + MERGE_S, [10.5])]


def test_a_burst_takes_few_reports_and_no_death_waits_past_the_limit():
    told = reports([n / 256 for n in range(512)])
    assert len(told) <= 5
    assert all(now - batch[0] <= MAX_HOLD_S for now, batch in told)


def test_a_boot_takes_far_fewer_reports_than_nodes_and_a_late_node_is_not_held():
    told = reports([n / 64 for n in range(1024)] + [20.0, 20.1], Pace.on_join)
    assert len(told) < 200
    assert max(now - batch[0] for now, batch in told) <= MAX_JOIN_HOLD_S
    assert told[-2:] == [(20.0 + MERGE_S, [20.0]), (20.1 + MERGE_S, [20.1])]


def test_brokers_beat_together_and_an_early_wake_up_is_no_extra_beat():
    assert {now + until_beat_s(now, 2.0) for now in (9.5, 10 - 2**-20, 10.0, 10.75)} == {12.0}
