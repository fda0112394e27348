"""Borrows a pool's items from its provider, a task for each: acquire, set up, renew, release."""

import asyncio
import contextlib
import itertools
import math
import os
from collections.abc import Awaitable, Callable

from fluxres.broker.changed import Changed
from fluxres.broker.module import Context
from fluxres.config.pools import Provider
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.pools import check_item
from fluxres.modules.pool.leases import Leases
from fluxres.modules.pool.loans import Loan, Plan, back_off_s
from fluxres.modules.pool.provider import Answer
from fluxres.modules.pool.state import Borrowed, Returned

_GOODBYE_S = 5.0  # For all releases when the module stops. The rest wait for its next start.


Call = Callable[[Provider, str, str, Loan], Awaitable[Answer]]  # As `provider.call`.


class Borrower:
    name: str  # The pool's, as the configuration spells it.
    provider: Provider

    def __init__(
        self, context: Context, leases: Leases, pool: str, call: Call, on_items: Callable[[], None]
    ) -> None:
        self.error = ""  # Of the provider's last call.
        self.loans: dict[Loan, asyncio.Task[None]] = {}  # Oldest first.
        self._spawn, self._logger, self._now = context.spawn, context.log, context.clock.monotonic
        self._leases, self._pool, self._call_provider, self._on_items = leases, pool, call, on_items
        self._plan, self._planned = Plan(set(), False), Changed()
        self._failed_setups, self._setup_failure, self._pause_until = 0, "", 0.0
        for old in leases.state.loans.values():
            if old.pool == pool:
                self.name, self.provider = old.spelled, old.provider
                self._begin(Loan(old.claim, old.item, "ready" if old.ready else "ending", old.owed))

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(loan.item for loan in self.loans if loan.stage == "ready")

    def follow(self, plan: Plan) -> None:
        self._plan = plan
        if plan.wants_more and all(loan.stage != "asking" for loan in self.loans):
            self._begin(Loan(os.urandom(8).hex()))
        self._planned.notify()

    def _is_held(self, loan: Loan) -> bool:
        return loan.item in self._leases.state.held[self._pool]

    def _begin(self, loan: Loan) -> None:
        self.loans[loan] = self._spawn(self._live(loan))

    async def _live(self, loan: Loan) -> None:
        if loan.stage == "asking":
            await self._ask(loan)
        if loan.stage in ("setup", "ready"):
            loss = await self._keep(loan)
            self._withdraw(loan, loss)
        while self._is_held(loan):
            await self._planned.wait()
        await self._give_back(loan)

    async def _ask(self, loan: Loan) -> None:
        """Every try has the same claim, so a service can tell a repeat from a new request."""
        await self._wait(self._pause_until, lambda: not self._plan.wants_more)
        self._store(loan)
        await self._leases.log.stored()
        for tries in itertools.count(1):
            if not self._plan.wants_more:
                break
            loan.is_owed = True
            answer = await self._call("acquire", loan)
            loan.is_owed = bool(answer.failure or answer.line)
            if answer.line and self._is_new(answer.line):
                loan.item, loan.stage, loan.is_failing = answer.line, "setup", False
                self._store(loan)
                return
            loan.is_failing = True
            self._leases.wake()
            again_at = self._now() + back_off_s(tries, self.provider.retry_s)
            await self._wait(again_at, lambda: not self._plan.wants_more)
        loan.stage = "ending"
        self._leases.wake()

    def _is_new(self, item: str) -> bool:
        try:
            if any(loan.item == check_item(item) for loan in self.loans):
                raise InputError(f"{item} is lent to us already: name each item once")
        except InputError as error:
            self._note(f"acquire: {error}")
            return False
        return True

    async def _keep(self, loan: Loan) -> str:
        """Renew the loan until nobody has wanted it for a while. Returns why it is lost, if it is.

        It is also renewed before each new holder, so that no job starts on a forgotten claim.
        """
        leases, name, now = self._leases, (self._pool, loan.item), self._now
        setup = self._spawn(self._set_up(loan)) if loan.stage == "setup" else None
        renewed_at, idle_since, failures, failure = now(), math.inf, 0, ""
        beat_at = now() + (self.provider.heartbeat_s if setup else 0)
        try:
            while loan.stage != "spoiled" or loan in self._plan.needed:
                provider, is_needed = self.provider, loan in self._plan.needed
                is_free = loan.stage == "ready" and not self._is_held(loan)
                is_idle = is_free and not is_needed
                idle_since = min(idle_since, now()) if is_idle else math.inf
                if is_idle or failures:
                    leases.confirmed.discard(name)
                if now() >= idle_since + provider.linger_s:
                    break
                lapse_at = renewed_at + provider.ttl_s if "renew" in provider.commands else math.inf
                if now() >= lapse_at:
                    text = f"it was not renewed for {format_duration(provider.ttl_s)}: {failure}"
                    return text.removesuffix(": ")
                is_awaited = is_free and is_needed and name not in leases.confirmed and not failures
                if now() < beat_at and not is_awaited:
                    await self._wait(min(beat_at, lapse_at, idle_since + provider.linger_s))
                    continue
                began, answer = now(), Answer("renew gave no answer")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(lapse_at - began, provider.ttl_s)):
                        answer = await self._call("renew", loan)
                if answer.is_gone:
                    loan.is_owed = False
                    return "its provider took it back"
                failure, failures = answer.failure, failures + 1 if answer.failure else 0
                loan.is_failing = bool(failures)
                if failures:
                    beat_at = now() + back_off_s(failures, provider.heartbeat_s)
                else:
                    renewed_at, beat_at = began, began + provider.heartbeat_s
                    if is_free and not self._is_held(loan):
                        leases.confirmed.add(name)
                leases.wake()
            return ""
        finally:
            if setup:
                setup.cancel()
                await asyncio.wait([setup])

    async def _set_up(self, loan: Loan) -> None:
        failure = (await self._call("setup", loan)).failure
        self._failed_setups = self._failed_setups + 1 if failure else 0
        if failure:
            pause_s = back_off_s(self._failed_setups, self.provider.retry_s)
            self._pause_until = self._now() + pause_s
        loan.stage = "spoiled" if failure else "ready"
        self._store(loan)
        self._on_items()

    def _withdraw(self, loan: Loan, loss: str) -> None:
        """Offer the item to nobody any more. `loss` is why its holder must stop, if it must."""
        loan.stage = "ending"
        self._leases.confirmed.discard((self._pool, loan.item))
        if loss:
            self._logger.warning("lost %s:%s: %s", self._pool, loan.item, loss)
            self._leases.lose(self._pool, loan.item, loss)
        self._store(loan)
        self._on_items()

    async def _give_back(self, loan: Loan) -> None:
        """After a ttl of failures, the service is left to take it back by itself."""
        await self._leases.log.stored(or_failed=True)  # Or a restart would count it as ours.
        give_up_at, failures = self._now() + self.provider.ttl_s, 0
        while loan.is_owed:
            answer, failures = await self._call("release", loan), failures + 1
            if not answer.failure or answer.is_gone:
                break
            if self._now() >= give_up_at:
                text = "pool %s: gave up releasing %s, of claim %s: check it at the provider"
                self._logger.error(text, self._pool, loan.item or "the item", loan.claim)
                break
            await asyncio.sleep(back_off_s(failures, self.provider.retry_s))
        del self.loans[loan]
        self._leases.log.post(Returned(loan.claim))

    def _store(self, loan: Loan) -> None:
        is_ready, is_owed = loan.stage == "ready", loan.is_owed or loan.stage == "asking"
        self._leases.log.post(
            Borrowed(loan.claim, self._pool, self.name, self.provider, loan.item, is_ready, is_owed)
        )

    async def _call(self, action: str, loan: Loan) -> Answer:
        """A failed set-up stays the pool's error until another set-up succeeds."""
        answer = await self._call_provider(self.provider, action, self.name, loan)
        if action == "setup":
            self._setup_failure = answer.failure
        self._note(answer.failure if not answer.is_gone else "")
        return answer

    def _note(self, failure: str) -> None:
        if (error := failure or self._setup_failure) != self.error:
            self.error = error
            self._leases.wake()
            if error:
                self._logger.warning("pool %s: %s", self._pool, error)

    async def _wait(self, until: float, is_over: Callable[[], bool] | None = None) -> None:
        """Without `is_over`, any new plan ends the wait."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(until - self._now()):
                await self._planned.wait()
                while is_over and not is_over():
                    await self._planned.wait()

    async def stop(self, ends_instance: bool) -> None:
        """Held items stay lent through a reload, or a restart of rank 0: their holders go on."""
        tasks = list(self.loans.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        loans = [loan for loan in self.loans if ends_instance or not self._is_held(loan)]
        for loan in loans:
            self._withdraw(loan, "the instance shut down" if self._is_held(loan) else "")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_S):
                await asyncio.gather(*map(self._give_back, loans))
