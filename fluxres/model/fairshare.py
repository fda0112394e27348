"""Fair share: who has used less than their part of the cluster goes first. No I/O and no clock.

The cluster is divided by shares among accounts, and among users who have no account. An account's
part is divided among its users. Only those who have used something lately, or wait, count.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from fluxres.model.priority import priority_of

_STEPS = 200  # Of a weight. A smaller change is not worth a new priority for every job.
_FORGOTTEN = 1e-6  # Below this part of all usage, a user who does not wait counts no more.


class Member(NamedTuple):
    """A user, as a member of one account. The account is empty for a user who has none."""

    account: str
    userid: int


class Weights(NamedTuple):
    fairshare: float = 4.0
    age: float = 1.0
    max_age_s: float = 7 * 86400.0
    half_life_s: float = 7 * 86400.0
    cores_per_gpu: float = 8.0

    def age_factor(self, age_s: float) -> float:
        return min(max(age_s, 0.0) / self.max_age_s, 1.0)

    def weight(self, fairshare: float, age_s: float) -> float:
        """From 0 to 1. `fairshare` is a `Standing.factor`."""
        total = self.fairshare * fairshare + self.age * self.age_factor(age_s)
        return round(total / (self.fairshare + self.age) * _STEPS) / _STEPS

    def priority(self, urgency: int, fairshare: float, age_s: float) -> int:
        return priority_of(urgency, self.weight(fairshare, age_s))


class Standing(NamedTuple):
    """Shares and usage are parts of the whole cluster's, from 0 to 1."""

    factor: float  # 1 for no usage, 0.5 for just one's share, and toward 0 for more.
    share: float
    usage: float
    account_share: float
    account_usage: float


def decayed(usage: float, elapsed_s: float, half_life_s: float) -> float:
    return usage * math.exp2(-max(elapsed_s, 0.0) / half_life_s)


def usage_of(cores: float, ran_s: float, half_life_s: float) -> float:
    """What a job's core-seconds count at its end. Its first seconds have decayed by then."""
    rate = math.log(2) / half_life_s
    return cores * -math.expm1(-max(ran_s, 0.0) * rate) / rate


def standings(
    usage: Mapping[Member, float],
    waiting: Iterable[Member],
    account_shares: Callable[[str], float] = lambda _: 1.0,
    user_shares: Callable[[int], float] = lambda _: 1.0,
) -> dict[Member, Standing]:
    """The standing of each member that waits or has usage.

    As in Slurm's classic formula, a user bears a part of what the rest of the account has used.
    """
    total = sum(usage.values()) or 1.0
    members = {member for member, used in usage.items() if used > total * _FORGOTTEN}.union(waiting)
    used_by, shares_in = dict[str, float](), dict[str, float]()
    for member in sorted(members):
        name = member.account
        used_by[name] = used_by.get(name, 0.0) + usage.get(member, 0.0) / total
        shares_in[name] = shares_in.get(name, 0.0) + user_shares(member.userid)
    top = {name: account_shares(name) if name else own for name, own in shares_in.items()}
    all_shares, result = sum(top.values()), {}
    for member in members:
        name, used = member.account, usage.get(member, 0.0) / total
        part, account_share = user_shares(member.userid) / shares_in[name], top[name] / all_shares
        borne = used + (used_by[name] - used) * part if name else used
        share = account_share * part
        result[member] = Standing(
            share / (share + borne), share, used, account_share, used_by[name]
        )
    return result
