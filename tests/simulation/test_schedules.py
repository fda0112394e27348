import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.schedule import run_schedule

BATCH = 30


def simulate(*args, **env):
    command = [sys.executable, "-m", "tests.simulation", *args]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize("first", range(0, 120, BATCH))
def test_every_invariant_holds(first):
    outcomes = map(run_schedule, range(first, first + BATCH))
    assert [f"--seed {o.seed}: {o.violation}" for o in outcomes if o.violation] == []


def test_a_seed_replays_whatever_ran_before_it():
    forwards = [run_schedule(seed) for seed in range(5)]
    backwards = [run_schedule(seed) for seed in reversed(range(5))]
    assert forwards == backwards[::-1]
    assert len({tuple(outcome.trace) for outcome in forwards}) == 5


def test_the_command_replays_a_seed_in_another_process():
    replayed = simulate("--seed", "34", PYTHONHASHSEED="1")
    assert replayed.stdout.splitlines() == [*run_schedule(34).trace, "seed 34: passed"]
    assert (replayed.returncode, replayed.stderr) == (0, "")


def test_the_command_sweeps_a_range_of_seeds():
    swept = simulate("--first", "200", "--schedules", "4", "--processes", "2")
    assert swept.stdout.startswith("4 of 4 schedules, 0 failed")
    assert (swept.returncode, swept.stderr) == (0, "")
