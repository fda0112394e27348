"""One round of `scenario.py`."""

import pytest

from tests.cluster import scenario


@pytest.mark.timeout(400)
def test_restarts_kills_a_full_disk_and_a_roll_cost_no_job():
    if lack := scenario.lacking():
        pytest.skip(lack)
    counts, faults = scenario.operate()
    assert faults == []
    assert counts.keys() == set(scenario.KINDS)
