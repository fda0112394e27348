from fluxres.broker.pace import MAX_HOLD_S, MERGE_S, Pace, until_beat_s


def reports(deaths):
    """For the times of deaths, each report's time, and the deaths that it tells of."""
    pace, told = Pace(), []
    while deaths:
        now = deaths[0] + pace.delay_s(deaths[0])
        batch, deaths = [t for t in deaths if t <= now], [t for t in deaths if t > now]
        pace.on_loss(len(batch), now)
        told.append((now, batch))
    return told


def test_a_lone_death_is_not_held_even_after_a_burst():
    told = reports([n / 1000 for n in range(512)] + [10.0, 10.5])
    assert told[-2:] == [(10.0 + MERGE_S, [10.0]), (10.5 + MERGE_S, [10.5])]


def test_a_burst_takes_few_reports_and_no_death_waits_past_the_limit():
    told = reports([n / 256 for n in range(512)])
    assert len(told) <= 5
    assert all(now - batch[0] <= MAX_HOLD_S for now, batch in told)


def test_brokers_beat_together_and_an_early_wake_up_is_no_extra_beat():
    assert {now + until_beat_s(now, 2.0) for now in (9.5, 10 - 2**-20, 10.0, 10.75)} == {12.0}
