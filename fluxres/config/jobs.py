"""The keys of Flux's [job-manager] and [exec] tables that the job manager reads."""

import math
from typing import Any, NamedTuple

from fluxres.model.duration import parse_retention, parse_typed_duration
from fluxres.model.errors import InputError, quote
from fluxres.model.jobspec import MAX_GRACE_S


class JobSettings(NamedTuple):
    inactive_num_limit: int  # How many ended jobs are kept.
    inactive_age_limit_s: float
    grace_s: float  # From SIGTERM to SIGKILL, for a job that sets none.
    reattach_timeout_s: float  # In a system instance: how long jobs wait for a broker's return.


def parse_grace(text: str) -> float:
    if (grace_s := parse_typed_duration(text)) > MAX_GRACE_S:
        raise InputError(f"{quote(text)} is too long a grace period: use 1h or less")
    return grace_s


def job_settings(table: dict[str, Any]) -> JobSettings:
    """`table` is a whole config that has passed its schema."""
    manager, kill_timeout = table.get("job-manager", {}), table.get("exec", {}).get("kill-timeout")
    reattach_timeout = table.get("exec", {}).get("reattach-timeout")
    age_limit = manager.get("inactive-age-limit")
    return JobSettings(
        manager.get("inactive-num-limit", 1_000_000),
        math.inf if age_limit is None else parse_retention(age_limit),
        2.0 if kill_timeout is None else parse_grace(kill_timeout),
        60.0 if reattach_timeout is None else parse_typed_duration(reattach_timeout),
    )
